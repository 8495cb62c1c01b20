"""Filtered back-projection, with and without motion compensation."""
