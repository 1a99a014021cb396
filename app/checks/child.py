"""One child of a check: it computes each tick again from the recorded inputs, in its own way."""

import os
import sys
from pathlib import Path
from types import FrameType, ModuleType

import msgspec

from ...runtime import guard, snapshots
from ...runtime.colony import Colony
from ...runtime.loader import Loader
from ...runtime.recorded import RecordedDoor
from ...runtime.scenario import Scenario
from ...traces.errors import TickworkError
from ...traces.records import Inputs
from . import strays, wire, writes
from .findings import Cause
from .variations import Variation
from .watch import Watch
from .wire import Answer, Compute, Explain, Prepare

#: How often in a run the model's files are loaded afresh because one of their variables changed.
MAX_RELOADS = 64


class Child:
    colony: Colony

    def __init__(self, order: Prepare) -> None:
        sys.path[:] = order.path
        self._order, self._variations = order, order.variations
        self._before, self._owns = set(sys.modules), guard.Guard(order.modules).owns
        self._breaches: list[Cause] = []
        self._strays: list[Cause] = []
        self._tick, self._reloads, self._watch = 0, 0, None
        perturb = Variation.PERTURBED in self._variations
        if perturb or Variation.PLAIN_CPU in self._variations:
            self._watch = Watch(self._owns, perturb)
            self._breaches = self._watch.breaches
        if perturb:
            writes.install(self._breaches.append)
        self._load()

    def compute(self, order: Compute) -> Answer:
        inputs, self._tick = msgspec.msgpack.decode(order.inputs, type=Inputs), order.tick
        if order.tick == 0:
            self._forget()
        elif Variation.RESTORED in self._variations:
            self._restore(inputs)
        if self._watch:
            self._watch.begin(order.tick)
        if order.config is None:
            self.colony.backwards = Variation.BACKWARDS in self._variations
            self.colony.step(inputs.admitted, RecordedDoor(inputs.effects))
        else:
            # Set-up cannot run backwards, but a second one sees what the first left behind.
            for _ in range(1 + (Variation.BACKWARDS in self._variations)):
                scenario = Scenario(order.config, self._loader)
                self.colony = Colony.found(scenario, RecordedDoor(inputs.effects))
        return Answer(self.colony.record, breaches=self._breaches[:1])

    def explain(self, order: Explain) -> Answer:
        return Answer(
            breaches=self._breaches[:1],
            uses=list(self._watch.uses.values()) if self._watch else [],
            strays=self._changes() or self._strays,
            snapshot=snapshots.take(self.colony) if order.with_state else None,
        )

    def note(self, rule: guard.Rule, call: str, frame: FrameType) -> None:
        if not self._breaches:
            self._breaches.append(Cause.in_frame(rule, call, frame, self._tick))

    def _forget(self) -> None:
        """What an earlier run did explains nothing in this one."""
        self._breaches.clear()
        self._census, self._strays, self._reloads = strays.survey(self._loaded), [], 0
        if watch := self._watch:
            watch.uses = {site: use for site, use in watch.uses.items() if use.tick is None}

    def _restore(self, inputs: Inputs) -> None:
        """Go on as a resumed run would, which has lost all that the snapshot does not hold."""
        snapshot = snapshots.take(self.colony)
        changed = self._changes() if self._reloads < MAX_RELOADS else []
        due = self._tick.bit_count() == 1  # for state that a survey cannot see
        if due:  # state in a library outlives a reload, but not a tick that is run twice
            self.colony.step(inputs.admitted, RecordedDoor(inputs.effects))
        if changed or due:
            self._strays, self._reloads = changed or self._strays, self._reloads + 1
            for module in self._modules():
                del sys.modules[module.__name__]
            self._load()
        self.colony = snapshots.restore(snapshot, self._loader)

    def _load(self) -> None:
        if self._watch:
            self._watch.begin(None)
        fence = self._order.fence
        self._loader = Loader(Path(self._order.folder), Path(fence) if fence else None)
        config = self._order.config
        for table in (config["world"], *config["agents"]):
            self._loader.resolve(table["kind"])
        self._loaded = self._modules()
        self._census = strays.survey(self._loaded)

    def _changes(self) -> list[Cause]:
        return strays.changes(self._census, strays.survey(self._loaded))

    def _modules(self) -> list[ModuleType]:
        return [
            module
            for name, module in list(sys.modules.items())
            if name not in self._before
            and not name.startswith("tickwork.")
            and (namespace := getattr(module, "__dict__", {})).get("__name__") == name
            and str(namespace.get("__file__")).endswith(".py")
            and self._owns(namespace)
        ]


def main() -> None:
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1):  # the model must not read the orders, nor print among the answers
        os.dup2(nowhere, standard)
    while order := wire.receive(orders, wire.Order):
        try:
            if isinstance(order, Prepare):
                child, answer = Child(order), Answer()
            elif isinstance(order, Compute):
                with guard.noting(child.note):
                    answer = child.compute(order)
            else:
                answer = child.explain(order)
        except TickworkError as error:
            answer = Answer(failure=str(error))
        wire.send(answers, answer)
