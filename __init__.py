"""Tickwork: colonies of agents in logical time, recorded so that every run replays bit for bit."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:
    # On first use, so that `tickwork --help` loads neither NumPy nor Numba.
    def __getattr__(name: str) -> Any:
        if name in ("aio", "testing", "api", "app", "runtime", "traces", "agents", "world"):
            return importlib.import_module(f".{name}", __name__)
        api = importlib.import_module(".api", __name__)
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "aio", "testing"]
