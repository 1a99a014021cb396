"""The order in which a world's systems and handlers run."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from .errors import ModelError
from .model import HandlerMark, Phase, SystemMark, World
from .values import Input

_HOOKS = {"born": ("ctx", "ids", "parents"), "died": ("ctx", "ids"), "view": ()}


class System(NamedTuple):
    phase: Phase
    priority: int
    name: str
    method: Callable[..., Any]


class Handler(NamedTuple):
    priority: int
    name: str  # of the kind that it handles
    kind: type
    batch: bool
    method: Callable[..., Any]


def is_mentioned(kind: type, name: str) -> bool:
    """Whether another method of a class or its bases uses this name, and so may call it."""
    methods = (m for base in kind.__mro__ for key, m in vars(base).items() if key != name)
    functions = (inspect.unwrap(getattr(method, "fget", None) or method) for method in methods)
    codes = [function.__code__ for function in functions if inspect.isfunction(function)]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    return any(name in code.co_names or name in code.co_consts for code in codes)


class Schedule:
    def __init__(self, world: type[World]) -> None:
        systems: dict[SystemMark, System] = {}
        self.handlers: dict[type, Handler] = {}
        expect(world.setup, "ctx")
        for hook, takes in _HOOKS.items():
            expect(getattr(world, hook), *takes)
            if inspect.iscoroutinefunction(getattr(world, hook)):
                raise ModelError(
                    f"{world.__name__}.{hook} cannot be async; await effects in a system"
                )
        for name, method in inspect.getmembers(world, inspect.isfunction):
            # An override keeps its place in the schedule, unless it is marked afresh.
            versions = (vars(base).get(name) for base in world.__mro__)
            for mark in next((v.marks for v in versions if v and hasattr(v, "marks")), ()):
                if isinstance(mark, HandlerMark):
                    self._add_handler(mark, method)
                elif rival := systems.get(mark):
                    raise ModelError(
                        f"systems {rival.method.__name__} and {name} of {world.__name__} have "
                        "the same phase, priority and name, so their order is open; "
                        "change one's name or priority"
                    )
                else:
                    expect(method, "ctx")
                    systems[mark] = System(mark.phase, mark.priority, mark.name, method)
        self.systems = [systems[mark] for mark in sorted(systems)]
        self._refuse_idle_step(world)

    def _refuse_idle_step(self, world: type[World]) -> None:
        """Mesa calls a model's `step` by its name. Here the world would silently stand still."""
        step = getattr(world, "step", None)
        if (
            inspect.isfunction(step)
            and set(inspect.signature(step).parameters) <= {"self", "ctx"}
            and not any(system.method is step for system in self.systems)
            and not is_mentioned(world, "step")
        ):
            raise ModelError(
                f"no system calls {world.__name__}.step, so it would never run; "
                "mark it with @system(Phase.WORLD), and have it take (self, ctx)"
            )

    def _add_handler(self, mark: HandlerMark, method: Callable[..., Any]) -> None:
        kind = mark.kind
        if rival := self.handlers.get(kind):
            raise ModelError(
                f"{rival.method.__name__} and {method.__name__} both handle {kind.__name__}"
            )
        if inspect.iscoroutinefunction(method):
            raise ModelError(
                f"handler {method.__qualname__} cannot be async; await effects in a system"
            )
        for field in getattr(kind, "__struct_fields__", ()) if mark.batch else ():
            if field in ("actors", "applied", "claim", "intents", "reject", "rng"):
                raise ModelError(
                    f"batch.{field} would hide that field of {kind.__name__}; rename it"
                )
        takes = (
            ["input"]
            if issubclass(kind, Input)
            else ["batch"]
            if mark.batch
            else ["actor", "intent"]
        )
        expect(method, "ctx", *takes)
        self.handlers[kind] = Handler(mark.priority, kind.__name__, kind, mark.batch, method)


def expect(method: Callable[..., Any], *names: str) -> None:
    try:
        inspect.signature(method).bind("self", *names)
    except TypeError:
        raise ModelError(
            f"{method.__qualname__} must take ({', '.join(['self', *names])})"
        ) from None
