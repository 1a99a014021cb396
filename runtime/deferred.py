"""Effects that outlast their tick. Each is state until its reply is admitted as an input."""

from typing import Any

import msgspec

from ..traces.errors import UsageError
from ..traces.records import Effect
from .effects import EffectFunction
from .loader import Loader

Place = tuple[int, int, int]


def place(effect: Effect) -> Place:
    return effect.tick, effect.key, effect.ordinal


class Deferred:
    def __init__(self) -> None:
        self.pending: dict[Place, tuple[Effect, EffectFunction[..., Any]]] = {}

    def add(self, effect: Effect, function: EffectFunction[..., Any]) -> None:
        self.pending[place(effect)] = effect, function

    def stored(self) -> list[Effect]:
        return [effect for effect, _ in self.pending.values()]

    def references(self, loader: Loader) -> list[str]:
        return [loader.reference(function) for _, function in self.pending.values()]

    def restore(self, stored: list[Any], references: list[str], loader: Loader) -> None:
        for raw, reference in zip(stored, references, strict=True):
            function = loader.resolve(reference)
            if not isinstance(function, EffectFunction):
                raise UsageError(
                    f"the trace needs the effect {reference}, which is now something else"
                )
            self.add(msgspec.convert(raw, Effect), function)
