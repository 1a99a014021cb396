"""The engine: everything that decides what a tick does."""
