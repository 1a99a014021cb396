"""What the viewer draws of one tick."""

from ...runtime.colony import Colony


def frame_of(colony: Colony) -> object:
    return {"tick": colony.tick}
