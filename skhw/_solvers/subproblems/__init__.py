"""Minimising a quadratic plus the penalty on a working set.

coordinate_descent.py   one sweep, for each way of storing the quadratic
dense.py                with the Hessian as a matrix: sweeps find the support, and a Cholesky factor solves on it
updated_cholesky.py     that factor
sweeps.py               by sweeps alone, for working sets that are too large or too sparse to factorise
qr_active_set.py        to full accuracy for nearly dependent columns, slowly
"""
