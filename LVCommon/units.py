"""Factors between our units (mm, ms, ml) and those that files and formulas use."""

MS_PER_S = 1000.0
MM_PER_CM = 10.0
MM3_PER_ML = 1000.0
MM_PER_UNIT = {"m": 1000.0, "cm": MM_PER_CM, "mm": 1.0, "um": 0.001}
