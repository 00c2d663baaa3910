"""Benchmarks of skhw against other libraries at equal accuracy. Run `python -m examples.benchmarks --help`."""
