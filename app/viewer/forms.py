"""What the page's forms offer: player actions, and the settings that a fork can change."""

import inspect
import types
import typing
from typing import Any

import msgspec

from ...runtime.colony import Colony
from ...runtime.values import Input

_SIMPLE = {int: "integer", float: "number", bool: "flag", str: "text"}


def actions_of(colony: Colony) -> list[dict[str, Any]]:
    """The Input classes that the world handles, or that its files define for `ctx.inputs`."""
    modules = colony.catalogue.loader.modules
    found = [*colony.schedule.handlers, *(v for m in modules for v in vars(m).values())]
    kinds = [k for k in found if isinstance(k, type) and issubclass(k, Input) and k is not Input]
    return [
        {
            "name": kind.__name__,
            "about": inspect.cleandoc(kind.__doc__ or ""),
            "fields": [_field(field) for field in msgspec.structs.fields(kind)],
        }
        for kind in dict.fromkeys(kinds)
    ]


def settings_of(colony: Colony) -> dict[str, Any]:
    """Plain fields with their values now. The form takes any other key too."""
    world = colony.world
    found = {
        f"world.{name}": getattr(world, name)
        for name in world.__struct_fields__
        if name not in world.setup_only
    }
    for number, group in enumerate(colony.census.groups):
        fixed = group.kind.setup_only
        found |= {f"agents.{number}.{n}": v for n, v in group.fields.items() if n not in fixed}
    found["seed"] = colony.seed
    return {key: value for key, value in found.items() if type(value) in _SIMPLE}


def _field(field: msgspec.structs.FieldInfo) -> dict[str, Any]:
    kinds = [field.type]
    if typing.get_origin(field.type) in (typing.Union, types.UnionType):
        kinds = list(typing.get_args(field.type))
    kind, *others = [kind for kind in kinds if kind is not type(None)] or [None]
    choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()
    return {
        "name": field.name,
        "type": "json" if others else "choice" if choices else _SIMPLE.get(kind, "json"),
        "choices": choices,
        "required": field.required,
        "nullable": type(None) in kinds,
        "default": field.default if type(field.default) in _SIMPLE else None,
    }
