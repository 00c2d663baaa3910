"""Regularisation paths, and the selection of λ or the iteration count T by cross-validation."""
