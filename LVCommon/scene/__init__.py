"""Between Slicer's MRML scene and plain values. No Qt."""
