"""The names of the motion fits. Light, so that the command line and the panel can list them at start-up."""

METHODS = ("joint", "chen")
"""The first is the default."""
