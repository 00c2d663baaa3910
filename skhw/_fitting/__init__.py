"""A user's model on a user's data. Estimators, paths and cross-validation all go through one `Problem`."""
