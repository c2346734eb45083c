"""The estimators, one a file: each is a summary, read as a density."""
