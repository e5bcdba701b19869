"""What can be fitted on a fold: the built-in families and users' estimators."""
