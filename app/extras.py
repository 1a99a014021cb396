"""Optional dependencies: a missing one is one message that names its extra."""

import importlib
from typing import Any

from ..traces.errors import UsageError


def need(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{purpose} needs {error.name}, which comes with the extra `{extra}`: "
            f"in Tickwork's folder, run pip install '.[{extra}]'"
        ) from error
