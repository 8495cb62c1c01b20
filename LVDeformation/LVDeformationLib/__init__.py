"""Strain and twist of the left ventricle from markers in cine MR or echo (Remme 2005)."""
