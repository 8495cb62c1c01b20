"""The parts of the walk. Each is a function of a `User`, and is listed in `parts.py`."""
