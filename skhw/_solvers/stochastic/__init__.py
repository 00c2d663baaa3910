"""Stochastic solvers, which update the parameters after each mini-batch."""
