"""Runs the modules as 3D Slicer would, on its real data model and views, without the desktop application."""
