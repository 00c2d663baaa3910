"""The quadratic models of the loss, each of which implements `protocol.HessianModel`.

dense.py          the exact Hessian on a working set, kept over several iterations. It alone can be compiled.
per_output.py     blocks, as matrices or implicit in sweeps, for large non-smooth problems
quasi_newton.py   L-BFGS on a diagonal, sampled, block or exact Hessian, for large smooth problems
refined.py        a fresh Hessian that is accurate in every direction: the textbook method, and the last resort
"""
