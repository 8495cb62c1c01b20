"""Cine images as values: slice loops, volume loops, and how loose frames become them."""
