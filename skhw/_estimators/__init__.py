"""The estimators. Each validates its input, builds a problem, selects a solver and stores the solution."""
