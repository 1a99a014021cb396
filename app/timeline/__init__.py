"""Asking a run what happened and why, and branching it."""
