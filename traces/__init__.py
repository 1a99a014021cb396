"""The record of a run: its format, its digests and its file."""
