"""Minecraft: agents with real bodies on a server, whose senses are recorded."""

from .actions import Action, Attack, Craft, Dig, Eat, GoTo, Jump, Place, Say, Turn, Wait, Walk
from .senses import Block, Chat, Entity, Ground, Item, Player, Result, Senses, cell_of
from .world import Minecraft

__all__ = [
    "Action",
    "Attack",
    "Block",
    "Chat",
    "Craft",
    "Dig",
    "Eat",
    "Entity",
    "GoTo",
    "Ground",
    "Item",
    "Jump",
    "Minecraft",
    "Place",
    "Player",
    "Result",
    "Say",
    "Senses",
    "Turn",
    "Wait",
    "Walk",
    "cell_of",
]
