"""Minds. They meet a world only through the interfaces in `runtime`."""
