"""Discrete active inference, for one agent or many, in a colony or on its own."""

from .model import Beliefs, Model
from .plan import Plan

__all__ = ["Beliefs", "Model", "Plan"]
