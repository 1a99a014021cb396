"""Finding Node, and installing the locked packages into the user's cache on first use."""

import contextlib
import logging
import os
import re
import shutil
import sqlite3
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
from blake3 import blake3

from ...traces.errors import TickworkError
from .process import SCRIPTS, Node, Script

log = logging.getLogger("tickwork")

OLDEST_NODE = 20
MANIFESTS = ("package.json", "package-lock.json")
PROGRESS_SECONDS = 5


class NoNode(TickworkError):
    """Node or its packages cannot be used."""


def cache() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root).absolute() / "tickwork" / "minecraft"


async def prepare() -> Node:
    """Each lock file has its own folder, which gets its name only once it is complete."""
    program = await _find_node()
    lock = blake3((SCRIPTS / "package-lock.json").read_bytes()).hexdigest(8)
    folder = cache() / f"packages-{lock}"
    try:
        if not folder.is_dir():
            async with _only_installer():
                if not folder.is_dir():
                    await _install(program, folder)
    except (OSError, sqlite3.Error) as error:
        raise NoNode(
            f"cannot install into {cache()}: {error}; XDG_CACHE_HOME names another place"
        ) from error
    return Node(program, folder)


async def _find_node() -> str:
    needed = f"Minecraft bodies need Node.js {OLDEST_NODE} or newer (a replay does not)"
    program = shutil.which("node")
    if program is None:
        raise NoNode(f"{needed}, and there is no `node` on the PATH")
    try:
        with anyio.fail_after(30):
            said = (await anyio.run_process([program, "--version"])).stdout.decode(errors="replace")
    except (OSError, subprocess.CalledProcessError) as error:
        raise NoNode(f"{needed}, and {program} does not run: {error}") from error
    major = re.match(r"v(\d+)\.", said)
    if not major or int(major[1]) < OLDEST_NODE:
        raise NoNode(f"{needed}, and {program} is {said.strip()[:40] or 'something else'}")
    return os.path.abspath(program)  # noqa: PTH100  (a version manager's link must stay a link)


@contextlib.asynccontextmanager
async def _only_installer() -> AsyncIterator[None]:
    """SQLite's lock works on every system, and goes with a process that is killed."""
    cache().mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(cache() / "install.lock", timeout=0)) as lock:
        told = False
        while True:
            try:
                lock.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            if not told:
                log.info("Waiting for another run, which is installing mineflayer")
                told = True
            await anyio.sleep(0.2)
        yield


async def _install(program: str, folder: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise NoNode(
            "the first Minecraft run installs mineflayer, and there is no `npm` on the PATH"
        )
    for abandoned in cache().glob("partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    partial = cache() / f"partial-{os.getpid()}"
    partial.mkdir()
    for name in MANIFESTS:
        shutil.copyfile(SCRIPTS / name, partial / name)
    log.info("Installing mineflayer and flying-squid into %s, once (about 600 MB)", cache())
    began = anyio.current_time()
    async with Script.open(
        Node(program, partial), "install.js", str(Path(npm).absolute())
    ) as script:
        while (status := await script.wait(PROGRESS_SECONDS)) is None:
            unpacked = len(list(partial.glob("node_modules/*/package.json")))
            log.info("  %d packages after %.0f s", unpacked, anyio.current_time() - began)
    if status:
        shutil.rmtree(partial, ignore_errors=True)
        raise NoNode(f"`npm ci` failed, and nothing was installed:\n{script.last_words}")
    partial.rename(folder)
    log.info("Installed in %.0f s", anyio.current_time() - began)
