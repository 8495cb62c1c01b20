"""Walks through the manual in the real Slicer application: ``python run.py desktop PATH_TO_SLICER``."""
