"""The border of the blood pool in the views."""
