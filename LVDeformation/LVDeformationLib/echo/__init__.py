"""2D echo: loops, beats, placing views in the heart frame, ED borders, and speckle tracking."""
