"""Seven studies of linear models. Run them with `python -m examples.studies`."""
