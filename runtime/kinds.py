"""Refusing a class that could not work as a kind, before any run begins."""

import contextlib
import dataclasses
import inspect
from typing import Any

import msgspec

from .codecs import Owned, Unfit
from .errors import ModelError
from .model import Agent, Cohort
from .schedule import expect, is_mentioned
from .schema import fields_of, inner_records


def check_kind(kind: Any) -> None:
    name = kind.__name__
    if issubclass(kind, Cohort):
        if inspect.iscoroutinefunction(kind.step):
            raise ModelError(
                f"{name}.step cannot be async, since it is a cohort's; use an Agent to await"
            )
        if getattr(kind, "on_failure", "stop") != "stop":
            raise ModelError(
                f"{name} is a cohort, so a failure is no one member's, and always stops the run"
            )
    else:
        for method in (kind.step, kind.answer):
            if not inspect.iscoroutinefunction(method):
                raise ModelError(f"{name}.{method.__name__} must be declared with `async def`")
        expect(kind.answer, "ctx", "asker", "question")
        if kind.on_failure not in ("stop", "restart", "retire"):
            raise ModelError(
                f"{name}.on_failure must be 'stop', 'restart' or 'retire', with no annotation"
            )
    if inspect.iscoroutinefunction(kind.setup):
        raise ModelError(f"{name}.setup cannot be async; await effects in its first step")
    expect(kind.setup, "ctx")
    expect(kind.step, "ctx")
    _check_methods_run(kind)
    check_defaults(kind)


def _check_methods_run(kind: Any) -> None:
    """Refuse a method that is plainly meant to run, and that nothing would call."""
    base = Cohort if issubclass(kind, Cohort) else Agent
    idle = all(
        getattr(kind, hook, None) is getattr(base, hook, None) for hook in ("step", "answer")
    )
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if hasattr(method, "marks"):
            raise ModelError(
                f"{kind.__name__}.{name} is marked with @system or @handles, "
                "which only a World's methods can be"
            )
        if (
            idle
            and not hasattr(base, name)
            and list(inspect.signature(method).parameters) == ["self", "ctx"]
            and not is_mentioned(kind, name)
        ):
            raise ModelError(f"{kind.__name__} has no `step`, so its {name} would never run")


def check_defaults(kind: type) -> None:
    """msgspec refuses a list as a default but not an array, which one run would leave changed
    for the next in the process. A cohort's columns are copied from theirs."""
    own = fields_of(kind)
    records = [own]
    for record in records:
        records += [inner for inner in inner_records(record) if inner not in records]
        if not issubclass(record.cls, msgspec.Struct):
            continue
        for field in msgspec.structs.fields(record.cls):
            owned: Owned = []
            if not (record is own and issubclass(kind, Cohort) and field.name in own.arrays):
                with contextlib.suppress(Unfit):  # set-up may yet replace it
                    record.fields[field.name].fix(field.default, owned)
            if owned or isinstance(field.default, dataclasses.Field):
                raise ModelError(
                    f"{record.name}.{field.name} needs a default that is made afresh each time; "
                    "write tickwork.field(default_factory=lambda: ...)"
                )
