"""Tickwork: colonies of agents in logical time, recorded so that every run replays bit for bit."""

import ast
import functools
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from . import aio as aio
    from . import testing as testing
    from .api import *  # noqa: F403
else:
    # Each name in api.py is imported on first use, so that `tickwork --help` loads no NumPy and a
    # model file loads no service.
    @functools.cache
    def _homes() -> dict[str, tuple[str, int]]:
        tree = ast.parse(Path(__file__).with_name("api.py").read_bytes())
        imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
        return {alias.name: (node.module, node.level) for node in imports for alias in node.names}

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return list(_homes())
        if name in ("aio", "testing"):
            return importlib.import_module(f".{name}", __name__)
        if name not in _homes():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, level = _homes()[name]
        globals()[name] = getattr(__import__(module, globals(), None, [name], level), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_homes(), "aio", "testing"]
