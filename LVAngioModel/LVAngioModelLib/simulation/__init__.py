"""Simulated rotational ventriculograms with a known truth."""
