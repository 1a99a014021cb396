"""The HTTP server, in a thread of its own."""

import contextlib
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from ... import __version__
from ...traces.errors import TickworkError, UsageError
from ..output import to_json
from ..viewer import routes as viewer
from . import reading
from .branches import Branches
from .desk import Conflict
from .driver import Busy
from .gate import Gate
from .wire import TOKEN_VARIABLE

MIN_TOKEN_LENGTH = 16
MAX_CONNECTIONS = 2048

_STATUS = {UsageError: 400, Conflict: 409, Busy: 503, TickworkError: 500}


class Address:
    """A bound port and its token. It comes first, so that a port in use leaves no trace behind."""

    def __init__(self, host: str, port: int) -> None:
        self.token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
        if len(self.token) < MIN_TOKEN_LENGTH or not re.fullmatch(
            r"[\w.~-]+", self.token, re.ASCII
        ):
            raise UsageError(
                f"{TOKEN_VARIABLE} must be {MIN_TOKEN_LENGTH} or more letters, digits, - and _"
            )
        if not host:
            raise UsageError("--host needs an address, such as 127.0.0.1")
        try:
            self.socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
            )
        except (OSError, OverflowError) as error:
            raise UsageError(
                f"cannot listen on {host}, port {port}: {error}; try --port 0"
            ) from error
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"
        # In the fragment, which a browser sends to no one.
        self.link = f"{self.url}/#token={self.token}"

    def close(self) -> None:
        self.socket.close()


@contextlib.contextmanager
def serving(address: Address, branches: Branches, more: Sequence[APIRouter] = ()) -> Iterator[None]:
    app = FastAPI(
        title="Tickwork",
        version=__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    for router in (reading.routes(branches), *more, viewer.routes(branches)):
        app.include_router(router)
    app.openapi().update(security=[{"token": []}])
    app.openapi().setdefault("components", {})["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer"}
    }
    app.add_exception_handler(TickworkError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse_shape)
    config = uvicorn.Config(
        Gate(app, address.token),
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([address.socket],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        branches.close()
        thread.join()


def _refuse(request: Request, error: Any) -> Response:
    status = next(status for kind, status in _STATUS.items() if isinstance(error, kind))
    return Response(to_json({"error": _text(error)}), status, media_type="application/json")


def _refuse_shape(request: Request, error: Any) -> Response:
    faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5]]
    return _refuse(request, UsageError("; ".join(faults)))


def _text(error: Exception) -> str:
    return str(error).encode(errors="backslashreplace").decode()
