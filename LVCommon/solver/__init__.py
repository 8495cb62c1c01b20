"""Robust Gaussian fits of a displacement field to planes that material points lie on."""
