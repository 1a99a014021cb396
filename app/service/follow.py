"""A lockstep peer: it takes a snapshot and the inputs from a service, and computes the rest."""

import contextlib
import dataclasses
import http.client
import json
import logging
import os
import threading
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from ...runtime import snapshots
from ...runtime.colony import Colony
from ...runtime.errors import Diverged, RunFailed
from ...traces.errors import TickworkError, UsageError
from ...traces.records import Inputs, Provenance
from ...traces.store import MAX_RECORD_BYTES
from ..calls import deferred_interrupt
from ..config import PathLike
from ..provenance import changed_code, loader_for
from ..recompute import disagreement, redo
from .wire import TOKEN_VARIABLE, Beginning, Entered, Progress

T = TypeVar("T")

log = logging.getLogger("tickwork")

POLL_SECONDS = 0.1
RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)  # long enough for a service to restart
TIMEOUT_SECONDS = 150


class Followed(msgspec.Struct):
    tick: int
    digest: str
    checked: int  # how many ticks were computed and found equal


@dataclasses.dataclass
class _Remote:
    path: Path
    provenance: Provenance
    epoch: bytes


def follow(
    url: str,
    *,
    ticks: int | None = None,
    code: PathLike | None = None,
    progress: Callable[[int], object] | None = None,
    stop: threading.Event | None = None,
) -> Followed:
    """Follow until Ctrl-C, `stop` or tick `ticks`. Raises Diverged if a digest differs.

    `url` is the viewer's link. Without the token in it, that comes from TICKWORK_TOKEN.
    """
    with deferred_interrupt(stop) as interrupt:
        service, checked = _Service(url, interrupt), 0
        made, colony = _join(service, code, ticks)
        if ticks is not None and ticks <= colony.tick:
            raise UsageError(f"a peer joins at tick {colony.tick}, so --ticks must be later")
        while (
            not interrupt.is_set()
            and colony.ended is None
            and (ticks is None or colony.tick < ticks)
        ):
            news = service.get(f"ticks?after={colony.tick}", Progress)
            if (news.trace, news.epoch) != (made.path.name, made.epoch):
                made, colony = _join(service, code, ticks)
                continue
            for entered in news.ticks[: None if ticks is None else ticks - colony.tick]:
                _advance(colony, entered, made.provenance)
                checked += 1
                if progress:
                    progress(colony.tick)
                if interrupt.is_set():
                    break
            if not news.ticks:
                interrupt.wait(POLL_SECONDS)
    return Followed(colony.tick, colony.record.digests.chain.hex(), checked)


def _join(service: "_Service", code: PathLike | None, last: int | None) -> tuple[_Remote, Colony]:
    """From the latest snapshot that leaves something to check."""
    beginning = service.get("beginning" if last is None else f"beginning?before={last}", Beginning)
    made = _Remote(Path(Path(beginning.trace).name), beginning.provenance, beginning.epoch)
    colony = snapshots.restore(beginning.snapshot, loader_for(made, code))
    log.info("Following %s from tick %d", made.path.name, colony.tick)
    return made, colony


def _advance(colony: Colony, entered: Entered, provenance: Provenance) -> None:
    inputs, tick = msgspec.msgpack.decode(entered.packed_inputs, type=Inputs), colony.tick + 1
    try:
        how = disagreement(redo(colony, inputs), entered.digests)
    except (Diverged, RunFailed) as error:
        how = str(error)
    if how:
        changed = changed_code(provenance, colony.catalogue.loader)
        cause = f" The code here differs: {', '.join(changed)}." if changed else ""
        raise Diverged(f"this peer and the service part at tick {tick}: {how}.{cause}", tick)


class _Service:
    """Plain http.client follows no redirect and uses no proxy, so the token goes to one host."""

    def __init__(self, url: str, interrupt: threading.Event) -> None:
        self._parts, self._interrupt, self._reached = urllib.parse.urlsplit(url), interrupt, False
        if self._parts.scheme not in ("http", "https") or not self._parts.hostname:
            raise UsageError(
                "give the link that `tickwork serve` printed, which starts with http://"
            )
        in_link = urllib.parse.parse_qs(self._parts.fragment).get("token")
        token = in_link[0] if in_link else os.environ.get(TOKEN_VARIABLE, "")
        self._headers = {"authorization": f"Bearer {urllib.parse.quote(token)}"}

    def get(self, what: str, kind: type[T]) -> T:
        host, fault = self._parts.netloc, ""
        for wait in (*RETRY_SECONDS, 0) if self._reached else (0,):
            try:
                status, body = self._request(what)
            except (OSError, http.client.HTTPException) as error:
                fault = str(error)
            else:
                if status not in (429, 503):
                    self._reached = True
                    return self._decode(status, body, kind)
                fault = f"status {status}"
            if self._interrupt.wait(wait):
                break
        raise (TickworkError if self._reached else UsageError)(
            f"no service answers at {host}: {fault}"
        )

    def _request(self, what: str) -> tuple[int, bytes]:
        parts = self._parts
        opener = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        with contextlib.closing(opener(parts.netloc, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request(
                "GET", f"{parts.path.rstrip('/')}/api/peer/{what}", headers=self._headers
            )
            response = connection.getresponse()
            return response.status, response.read(MAX_RECORD_BYTES)

    def _decode(self, status: int, body: bytes, kind: type[T]) -> T:
        if status == 401:
            raise UsageError(
                f"the service refused the token; give its whole link, or set {TOKEN_VARIABLE}"
            )
        try:
            if status != 200:
                raise TickworkError(f"the service answered {status}: {json.loads(body)['error']}")
            return msgspec.msgpack.decode(body, type=kind)
        except (ValueError, KeyError, TypeError, msgspec.DecodeError):
            raise UsageError(f"{self._parts.netloc} is not a Tickwork service") from None
