"""What every request passes first: the token, and the limits on size and rate."""

import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64 << 10
REQUESTS_PER_SECOND = 500
BURST = 1000

_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._expected = app, f"Bearer {token}".encode()
        self._allowance, self._refilled = float(BURST), time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http":
            refusal = self._refusal(scope["path"], Headers(scope=scope))
            await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        # The server holds a body to its stated length, so only that needs checking.
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _error(
                413, f"a body must state its length, and be {MAX_BODY_BYTES >> 10} KiB at most"
            )
        if not path.startswith("/api/"):
            return None
        if not secrets.compare_digest(
            headers.get("authorization", "").encode("latin-1"), self._expected
        ):
            return _error(
                401,
                "send the token as `Authorization: Bearer TOKEN`",
                {"www-authenticate": "Bearer"},
            )
        # Counted after the token, so that a stranger cannot use up the allowance.
        now = time.monotonic()
        self._allowance = min(BURST, self._allowance + (now - self._refilled) * REQUESTS_PER_SECOND)
        self._refilled = now
        if self._allowance < 1:
            return _error(
                429, f"over {REQUESTS_PER_SECOND} requests a second", {"retry-after": "1"}
            )
        self._allowance -= 1
        return None


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)
