"""The finite-element ventricle, and its fit to border points."""
