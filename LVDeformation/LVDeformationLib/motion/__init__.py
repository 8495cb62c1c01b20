"""From observations of a beating ventricle to its motion."""
