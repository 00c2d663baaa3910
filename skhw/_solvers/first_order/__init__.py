"""Solvers that yield their iterates one by one: the textbook iterations, and through `loop.py` also SGD."""
