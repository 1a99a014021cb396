"""The world `village`: people with needs, homes and work, through days and seasons."""

from .deeds import Give, Speak, Take
from .village import Village

__all__ = ["Give", "Speak", "Take", "Village"]
