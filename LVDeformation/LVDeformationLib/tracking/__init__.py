"""Follow the wall and its landmarks through cine images."""
