"""The ventricle as a closed mesh, and its outlines in the views."""
