"""The way out of the slips that Python, NumPy or Numba report in their own words."""

import difflib
import re
import traceback
from collections.abc import Iterable
from typing import Any

UNDECLARED = "state lives in fields declared with a type, such as `energy: int = 0`"
_ONLY_AN_ID = "if this is an agent's id, a system or handler reads its state with ctx.agent(id)"

#: By words of an error's text.
_FOR_TEXT = {
    "NoneType can't be used in 'await'": "await only ctx.ask, effects and gather",
    "exceptions must derive from": "a handler returns Rejected(...), and does not raise it",
    "truth value of an array": "a cohort picks members with a mask, as in where=self.energy > 0",
    "cannot define __init__": "declare fields with types and defaults, and fill them in `setup`",
    "as a default value is unsafe": "write tickwork.field(default_factory=lambda: ...)",
    "cannot import name 'Model' from 'tickwork'": "a model's shared state is a World",
    "Untyped global name": "mark a function that a kernel calls with @portable or @kernel",
    "argument(s):\n- argument": "give a kernel numbers, arrays and generators, not their owner",
}
#: By the class that lacks an attribute, and the attribute. Most are the habits of Mesa.
_FOR_ATTRIBUTE = {
    "Kind": {
        "random rng": "draw from ctx.rng",
        "steps time tick": "use ctx.tick",
        "datacollector": "a system records with ctx.metric and ctx.row",
    },
    "Agent": {
        "model world": "read the world as ctx.view, and change it with ctx.intend",
        "unique_id id": "use ctx.id",
        "remove": "use ctx.stop()",
    },
    "World": {
        "agents": "a system gets their ids from ctx.agents()",
        "running": "a system ends the run with ctx.end(reason)",
    },
    "Context": {
        "model world": "use ctx.view",
        "random": "draw from ctx.rng",
        "metric row end agents agent": "only the world's systems and handlers have that",
    },
    "Setup": {"intend send broadcast subscribe spawn sleep": "do that in the first step"},
    "Rng": {"randint": "use between(low, high)", "integers randrange": "use below(n)"},
}


def advice(error: BaseException) -> str:
    """The end of a message about `error`, which is empty if there is nothing to add."""
    text = str(error)
    found = next((said for words, said in _FOR_TEXT.items() if words in text), None)
    if isinstance(error, AttributeError):
        found = _about_attribute(error)
    return f"; {found}" if found else ""


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(word, known, 1)
    return f"did you mean {close[0]!r}?" if close else None


def _about_attribute(error: AttributeError) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if str(error) == "readonly attribute" and frames[-1].f_globals["__name__"] == "dataclasses":
        return "agents, worlds and values are records already, so drop @dataclass"
    said = re.match(r"'([\w.]+)' object (?:has no )?attribute '(\w+)'", str(error))
    if not said:
        return None
    kind, name = said.groups()
    if kind in ("int", "numpy.int64"):
        return _ONLY_AN_ID
    # A refused write does not carry its object, which is then most often `self`.
    suspects = error.obj, *(frames[-1].f_locals.values() if frames else ())
    owner: Any = next((each for each in suspects if type(each).__name__ == kind), None)
    if owner is None:
        return None
    bases = [base.__name__ for base in type(owner).__mro__]
    for base in bases:
        for names, remedy in _FOR_ATTRIBUTE.get(base, {}).items():
            if name in names.split():
                return remedy
    if "Kind" in bases:
        return did_you_mean(name, owner.__struct_fields__) or UNDECLARED
    if not type(owner).__module__.startswith(__package__):
        return None
    known = [each for each in dir(owner) if not each.startswith("_")]
    return did_you_mean(name, known) or f"it has {', '.join(known)}"
