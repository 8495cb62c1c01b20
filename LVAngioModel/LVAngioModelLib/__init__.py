"""A beating left ventricle from one C-arm rotation (Chen 2011)."""
