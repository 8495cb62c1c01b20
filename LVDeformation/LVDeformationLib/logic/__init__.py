"""The analysis on a Slicer scene. No Qt."""
