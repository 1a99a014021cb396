"""Strata: a layered world that agents must discover through numbered channels."""

from .world import Strata

__all__ = ["Strata"]
