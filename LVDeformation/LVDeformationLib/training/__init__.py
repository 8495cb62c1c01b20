"""Training a PDM on your own studies (Remme, sections II-F and II-H)."""
