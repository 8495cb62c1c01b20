"""From a static mesh and the borders in the views to a beating mesh."""
