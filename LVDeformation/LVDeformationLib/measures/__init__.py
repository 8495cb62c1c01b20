"""Clinical measures of a motion: volumes, strain, rotation and their intervals."""
