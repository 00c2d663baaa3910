"""Input validation, and the conversion of validated input to `Data`."""
