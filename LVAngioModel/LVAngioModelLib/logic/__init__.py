"""The analysis on the MRML scene, without Qt."""
