"""The name of a new trace, and text that gives no path of this machine away."""

import datetime
import secrets
from pathlib import Path

MAX_NOTE = 2000


def fresh_path(name: str) -> Path:
    stamp = f"{datetime.datetime.now():%Y%m%d-%H%M%S}"
    return Path("runs", f"{name}-{stamp}-{secrets.token_hex(2)}.trace")


def without_paths(text: str, folder: Path) -> str:
    """An error's text as a note to store. `folder` is the model's."""
    for known, short in ((folder, "."), (Path.cwd(), "."), (Path.home(), "~")):
        if known != known.parent:
            text = text.replace(str(known), short)
    return text.encode(errors="replace").decode()[:MAX_NOTE]
