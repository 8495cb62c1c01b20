"""The cardiac phase of each view."""
