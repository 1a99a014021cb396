"""Driving coroutines by hand. A step needs no task or loop, only a list of what it waits for."""

import types
from collections.abc import Awaitable, Coroutine, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ..traces.records import Effect
from .effects import Call, Request
from .errors import RAW_AWAIT, Breach

if TYPE_CHECKING:
    from .moment import Moment


class Ask(Request[Any]):
    __slots__ = ("asker", "callee", "question")

    def __init__(self, asker: int, callee: int, question: Any) -> None:
        self.asker, self.callee, self.question = asker, callee, question
        self.error, self.taken = None, False

    def __str__(self) -> str:
        return f"agent {self.asker}'s ask of agent {self.callee}"


class Caller(Protocol):
    def _identity(self) -> tuple[int, int]:
        """The agent's id or -1, and the key under which its effects are recorded."""


Task = tuple[Coroutine[Any, Any, Any], Caller, Sequence[Request[Any]]]


def advance(coroutine: Any) -> Sequence[Request[Any]]:
    """Run until it waits, and return what for. Raises StopIteration when it finishes."""
    waits = coroutine.send(None)
    while type(waits) is not tuple:
        waits = coroutine.throw(Breach(RAW_AWAIT))
    return waits


def resume(tasks: Iterable[Task]) -> list[Task]:
    """Run each on, and return those that wait again."""
    waiting = []
    for coroutine, caller, _ in tasks:
        try:
            waiting.append((coroutine, caller, advance(coroutine)))
        except StopIteration:
            continue
    return waiting


def run_effects(now: "Moment", tasks: list[Task]) -> list[Task]:
    """Perform effects, a wave at a time, until every task has finished or waits on an ask.

    Tasks resume only when the whole wave is back, so the order of completion can reach nothing.
    """
    asking: list[Task] = []
    while tasks:
        wave: list[tuple[Effect, Call[Any]]] = []
        ready: list[Task] = []
        for task in tasks:
            asks = False
            for request in task[2]:
                if isinstance(request, Call):
                    wave.append((now.number(request, task[1]), request))
                else:
                    asks = True
            (asking if asks else ready).append(task)
        if wave:
            now.perform(wave)
        tasks = resume(ready)
    return asking


@types.coroutine
def _gather(awaitables: Sequence[Awaitable[Any]]) -> Generator[Any, None, list[Any]]:
    results: list[Any] = [None] * len(awaitables)
    errors: dict[int, Exception] = {}
    running = {i: awaitable.__await__() for i, awaitable in enumerate(awaitables)}
    while running:
        waits: list[Request[Any]] = []
        for i, steps in list(running.items()):
            try:
                waits += advance(steps)
                continue
            except StopIteration as finished:
                results[i] = finished.value
            except Breach:
                raise
            except Exception as error:  # noqa: BLE001
                errors[i] = error
            del running[i]
        if waits:
            yield tuple(waits)
    if errors:
        raise errors[min(errors)]
    return results


async def gather(*awaitables: Awaitable[Any]) -> list[Any]:
    """Await effects, asks and coroutines of them together, and return their results in order.

    If some fail, the rest still finish, and the first one's error is raised.
    """
    return await _gather(awaitables)
