"""A layered world that agents must discover."""
