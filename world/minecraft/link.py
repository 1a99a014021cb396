"""The one effect of the Minecraft world, and the processes that it keeps alive behind it."""

import contextlib
import json
import logging
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio
import msgspec
from anyio.abc import TaskStatus
from blake3 import blake3

from ...runtime.errors import RunFailed
from ...runtime.outside import Site
from ...traces.errors import UsageError
from . import install, speech
from .actions import Say
from .process import Gone, Node, Script
from .server import USUAL_PORT, Server
from .wire import Answer, Order, unpack_reports

log = logging.getLogger("tickwork")

START_SECONDS = 60
SILENCE_SECONDS = 10  # a sidecar that is this late with an answer is replaced
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 30.0

Greeting = Callable[[Script], Awaitable[None]]


class Kept:
    """A script that is started again whenever it stops, after waits that double."""

    def __init__(self, title: str, events: list[str]) -> None:
        self.title, self._events = title, events
        #: None until it is ready, and while it is down.
        self.script: Script | None = None

    async def keep(
        self, launch: Callable[[], Any], greet: Greeting, task_status: TaskStatus[str | None]
    ) -> None:
        """Reports None once it has started, or else why it did not."""
        wait, first = FIRST_WAIT_SECONDS, True
        while True:
            began = anyio.current_time()
            async with launch() as script:
                with contextlib.suppress(Gone, TimeoutError):
                    with anyio.fail_after(START_SECONDS):
                        await greet(script)
                    self.script = script
                    if first:
                        task_status.started(None)
                    else:
                        self._events.append(f"{self.title} restarted")
                    first = False
                    await script.wait()
                    self._events.append(f"{self.title} stopped")
                self.script = None
            if first:
                return task_status.started(script.last_words)
            if anyio.current_time() - began > LONGEST_WAIT_SECONDS:
                wait = FIRST_WAIT_SECONDS
            log.warning(
                "The %s stopped (%s); next try in %g s", self.title, script.last_words, wait
            )
            await anyio.sleep(wait)
            wait = min(2 * wait, LONGEST_WAIT_SECONDS)


class Link:
    """One run's sidecar and, unless the user has named another, its server."""

    def __init__(self, site: Site, server: Server, node: Node) -> None:
        self._site, self._server, self._node = site, server, node
        self._host, self._port, self._version = server.host, server.port, server.version
        self._events: list[str] = []
        self._sidecar = Kept("sidecar", self._events)
        self._terrain = Path(f"{site.trace.absolute()}.world")
        self._found_terrain = server.embedded and self._terrain.exists()
        self._attached = False
        self._due = 0.0

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, site: Site) -> AsyncIterator["Link"]:
        link = cls(site, _permitted(site), await install.prepare())
        # The bodies leave before the server does, so that it saves where they stood.
        async with anyio.create_task_group() as outer:
            failure = await link._start_server(outer) if link._server.embedded else None
            async with anyio.create_task_group() as inner:
                failure = failure or await link._start_sidecar(inner)
                if not failure:
                    yield link
                inner.cancel_scope.cancel()
            outer.cancel_scope.cancel()
        if failure:
            raise RunFailed(failure)

    async def exchange(self, tick: int, roll: dict[int, str], orders: list[Order]) -> Answer:
        """Give the orders, let a tick's time pass, and then take every body's report."""
        reports, pause = b"", self._pause()
        request = {
            "roll": [{"id": id, "name": name} for id, name in roll.items()],
            "orders": list(map(_sendable, orders)),
            "pause_ms": 1000 * pause,
            # One body that has been banned since must not keep the others from resuming.
            "wait": "none" if self._attached else "all" if tick == 1 else "any",
        }
        if tick == 1 and self._found_terrain:
            log.warning("The server keeps the terrain that it found in %s", self._terrain)
        if script := self._sidecar.script:
            try:
                with anyio.fail_after(pause + SILENCE_SECONDS if self._attached else None):
                    reports = await self._ask(script, request)
            except (Gone, TimeoutError):
                script.kill()
                self._sidecar.script = None
        else:
            await anyio.sleep(pause)
        self._attached |= bool(reports)
        events, self._events[:] = tuple(self._events), []
        return Answer(reports, events)

    def _pause(self) -> float:
        """However slow the minds are, an action gets half a tick's time before it is sensed."""
        now, period = anyio.current_time(), 1 / self._server.ticks_per_second
        self._due = max(self._due + period, now + period / 2)
        return self._due - now

    async def _ask(self, script: Script, request: dict[str, Any]) -> bytes:
        await script.send(request)
        while "reports" not in (frame := await script.receive()):
            if "refusal" in frame:
                raise RunFailed(f"{self._host}:{self._port or USUAL_PORT}: {frame['refusal']}")
            log.warning("%s", frame["notice"])
        try:
            reports = unpack_reports(frame["reports"])  # what a replay cannot read is not recorded
        except (msgspec.DecodeError, UnicodeError) as error:
            log.warning("The sidecar's report cannot be read: %s", error)
            raise Gone from error
        for report in reports.values():
            for event, detail in report.events:
                log.info("%s: %s", report.senses.name, f"{event} ({detail})" if detail else event)
        return bytes(frame["reports"])

    async def _start_server(self, group: Any) -> str | None:
        def launch() -> Any:
            options = {
                "port": self._port or 0,
                "seed": str(self._site.config["seed"]),
                "size": self._server.size,
                "folder": str(self._terrain),
            }
            return Script.open(self._node, "server.js", json.dumps(options))

        async def greet(script: Script) -> None:
            ready = await script.receive()
            self._host, self._port, self._version = "127.0.0.1", ready["port"], ready["version"]
            log.info("A Minecraft %s server is at %s:%d", self._version, self._host, self._port)

        failure = await group.start(Kept("server", self._events).keep, launch, greet)
        return f"the embedded server did not start: {failure}" if failure else None

    async def _start_sidecar(self, group: Any) -> str | None:
        async def greet(script: Script) -> None:
            await script.send(
                {
                    "host": self._host,
                    "port": self._port or USUAL_PORT,
                    "version": self._version,
                    "auth": self._server.auth,
                    "tokens": str(install.cache() / "logins"),
                    "login_gap_ms": 1000 * self._server.seconds_between_logins,
                }
            )
            await script.receive()

        def launch() -> Any:
            return Script.open(self._node, "sidecar.js")

        failure = await group.start(self._sidecar.keep, launch, greet)
        if not failure:
            return None
        return f"the sidecar did not start: {failure}\nTo reinstall, delete {self._node.packages}"


def _sendable(order: Order) -> dict[str, Any]:
    sent: dict[str, Any] = msgspec.to_builtins(order)
    if isinstance(order.action, Say):
        sent["action"]["lines"] = speech.lines(sent["action"].pop("text"))
    return sent


def _permitted(site: Site) -> Server:
    """A trace may be someone else's, so its server is joined only if this user has named it.

    A mark in the cache remembers that they did, for this address and this trace's path.
    """
    server = Server.of(site.endpoints.server)
    address = server.address()
    if address:
        pair = json.dumps([str(site.trace.resolve()), address])
        mark = install.cache() / "named" / blake3(pair.encode()).hexdigest(16)
        if address.keys() <= site.endpoints.named().keys():
            with contextlib.suppress(OSError):  # they will only have to name it again
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        elif not mark.exists():
            options = shlex.join(w for key in address for w in ("--set", f"{key}={address[key]}"))
            raise UsageError(
                "this server's address comes from a trace, which may be someone else's; "
                f"to join it, name it with {options}"
            )
    return server
