"""X-ray views and their geometry."""
