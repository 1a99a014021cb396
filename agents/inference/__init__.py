"""Discrete active inference."""
