"""Global and regional function from a beating mesh."""
