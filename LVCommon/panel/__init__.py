"""What both module panels are built from."""
