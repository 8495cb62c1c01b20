"""The steps that join input to estimator: settings, timing, slice names, checks and the result."""
