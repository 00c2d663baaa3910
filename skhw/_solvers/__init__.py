"""The algorithms. Start with newton.py.

newton.py         the one proximal Newton loop, for a fit or a path
line_search.py    its step length
working_set.py    the entries of θ that a step may change
hessian_models/   the quadratic models that give the loop its step
subproblems/      how a quadratic model plus the penalty is minimised
duality_gap.py    the bound on J − J* on which the loop ends
certificate.py    the same bound from a fresh factorisation, for models that are not exact Hessians
gap_checker.py    when such a certificate is worth its cost
separation.py     whether an optimum exists
strategy.py       the one selector: which model to use, by estimated cost
driver.py         runs the loop with the selected strategy, compiled or interpreted
row_space.py      wide data as an equivalent square problem
dual_ascent.py    a starting point for wide sparse data
first_order/      the textbook iterations, which do not use the Newton loop
stochastic/       SGD: textbook, variance-reduced and online
"""
