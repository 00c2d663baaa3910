"""The objective J(θ) = mean loss + λ P(θ), with its derivatives.

θ has one row for each output, and its last column is the intercept. `protocol.NewtonObjective` is what the Newton loop
needs. It has three implementations:

objective.py   sums over shards, on threads, Dask workers or a device. It alone serves the other solvers too.
in_memory.py   one small matrix, for the compiled loop
gram.py        least squares from the Gram matrix, for the compiled loop
"""
