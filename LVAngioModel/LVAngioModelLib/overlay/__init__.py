"""The model drawn on X-ray images."""
