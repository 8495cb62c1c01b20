"""Finding the ventricle and its borders in short-axis cine MR, with a small network."""
