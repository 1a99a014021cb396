"""Proving a run deterministic, or finding where it is not."""
