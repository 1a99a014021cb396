"""A village through its seasons."""
