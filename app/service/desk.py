"""Players' actions: each is acknowledged only once it is durable, and a retry applies once."""

from concurrent.futures import Future
from typing import Any

import msgspec

from ...runtime.inputs import to_action
from ...traces.encoding import pack
from ...traces.errors import TickworkError, UsageError
from ...traces.reader import Trace
from ...traces.records import Action, TickRecord, digest
from ...traces.store import Stream
from ..live import Run
from . import poison

MAX_WAITING = 1024
#: A key is remembered until it is this many ticks old, or this many keys have come after it.
KEY_TICKS = 1_000_000
KEYS_KEPT = 100_000


class Conflict(TickworkError):
    """The request cannot be met as things stand."""


class Receipt(msgspec.Struct, gc=False):
    tick: int  # that admitted the action
    refused: str | None  # the reason, if the world rejected it or its mail was withdrawn
    repeat: bool = False  # the key was known, and this is what happened the first time


class Desk:
    """Only the driver's thread may use it."""

    def __init__(self, run: Run) -> None:
        self._queued: list[tuple[Action, Future[Receipt]]] = []
        self._handed: list[Future[Receipt]] = []
        self._known: dict[str, tuple[bytes, Receipt]] = {}
        with Trace(run.path) as trace:
            for tick in range(max(1, run.tick - KEY_TICKS), run.tick + 1):
                if b"\xa3key" in trace.section(Stream.INPUTS, tick):  # most ticks need no unpacking
                    self._note(trace.stored(tick))
            for epoch in trace.epochs[1:]:
                for number in epoch.withdrawn:
                    self.withdraw(trace.stored(epoch.after), number)

    def accept(
        self, run: Run, value: dict[str, Any], to: int | None, key: str | None
    ) -> Future[Receipt]:
        action = to_action(run.colony, value, to)
        action.key = key
        done: Future[Receipt] = Future()
        if not self._answer_repeat(action, done):
            if run.stopped:
                raise Conflict("the world has ended")
            self._queued = [entry for entry in self._queued if not entry[1].cancelled()]
            if len(self._queued) >= MAX_WAITING:
                raise Conflict(f"{MAX_WAITING} actions are waiting for the next tick already")
            self._queued.append((action, done))
        return done

    def hand_in(self, run: Run) -> None:
        """Give the run the actions for its next tick."""
        if not self._queued or run.has_unfinished_inputs:
            return
        queued, self._queued = self._queued, []
        actions, keys = [], set()
        for action, done in queued:
            if action.key in keys:  # a retry that overtook its original is answered after the tick
                self._queued.append((action, done))
            elif not self._answer_repeat(action, done) and done.set_running_or_notify_cancel():
                keys |= {action.key} - {None}
                actions.append(action)
                self._handed.append(done)
        run.enqueue(actions)

    def acknowledge(self, run: Run) -> None:
        """Call it after a step. A tick with inputs is on disk by then."""
        if len(run.record.packed_inputs) <= 1 or (run.stopped and run.colony.ended is None):
            return
        receipts = self._note(run.record)
        # Actions that were fixed beforehand come first in the tick.
        for done, receipt in zip(reversed(self._handed), reversed(receipts), strict=False):
            done.set_result(receipt)
        self._handed = []
        self._queued = [entry for entry in self._queued if not self._answer_repeat(*entry)]

    def fail(self, error: Exception) -> None:
        for done in self._handed:
            done.set_exception(
                UsageError(f"the tick failed with this action in it, so it was dropped: {error}")
            )
        self._handed = []

    def withdraw(self, record: TickRecord, number: int) -> str | None:
        """Have a retry of that input say that its mail was withdrawn. Returns its key."""
        action = record.inputs().admitted[number]
        assert isinstance(action, Action)
        if action.key in self._known and self._known[action.key][1].tick == record.tick:
            self._known[action.key] = _content(action), Receipt(record.tick, poison.REASON)
        return action.key

    def waiting(self) -> list[Future[Receipt]]:
        return [*self._handed, *(done for _, done in self._queued)]

    def forget_after(self, tick: int) -> None:
        self._known = {key: entry for key, entry in self._known.items() if entry[1].tick <= tick}

    def _answer_repeat(self, action: Action, done: Future[Receipt]) -> bool:
        if action.key is None or action.key not in self._known:
            return False
        if done.set_running_or_notify_cancel():
            content, receipt = self._known[action.key]
            if content == _content(action):
                done.set_result(msgspec.structs.replace(receipt, repeat=True))
            else:
                done.set_exception(
                    Conflict(f"that key was used at tick {receipt.tick} for another action")
                )
        return True

    def _note(self, record: TickRecord) -> list[Receipt]:
        actions = [(n, a) for n, a in enumerate(record.inputs().admitted) if isinstance(a, Action)]
        refused = record.events().refused if actions else {}
        receipts = [Receipt(record.tick, refused.get(number)) for number, _ in actions]
        for (_, action), receipt in zip(actions, receipts, strict=True):
            if action.key is not None:
                self._known[action.key] = _content(action), receipt
        if len(self._known) > KEYS_KEPT * 1.1:
            self._known = dict(list(self._known.items())[-KEYS_KEPT:])
        return receipts


def _content(action: Action) -> bytes:
    return digest(pack((action.value, action.to)))[:16]
