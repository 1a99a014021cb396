"""The live side of an oracle: one bounded HTTP exchange at a time, through the `openai` client.

A fault of one call is recorded, under one of a few fixed names. A fault of the endpoint, which
every call would meet, stops the run instead, so that it can be mended and the run resumed.
"""

import base64
import contextlib
import ipaddress
import logging
import os
import shlex
import ssl
from collections.abc import AsyncIterator
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote, urlsplit

import anyio
import msgspec
import numpy as np
import openai

from ..traces.errors import UsageError
from .errors import EffectFailed, RunFailed
from .oracle_config import Endpoint
from .oracle_shapes import MALFORMED
from .outside import Site

log = logging.getLogger("tickwork")
T = TypeVar("T")

MAX_CHAT_BYTES = 4 << 20
MAX_EMBEDDING_BYTES = 256 << 20
FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 60.0
CALLS_PER_CLIENT = 8  # a client looks through all its connections twice in every call
BYTES_PER_TOKEN = 4  # for a server that reports no usage, so that a budget still binds
SHORTEST_SECRET = 8  # shorter keys are placeholders such as "ollama", and also ordinary words

_Tokens = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]


class _Usage(msgspec.Struct):
    prompt_tokens: _Tokens | None = None
    completion_tokens: _Tokens | None = None


class _Said(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Said
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


class _Passing(Exception):
    """A fault that another try may not meet."""

    def __init__(self, name: str, wait_seconds: float | None = None) -> None:
        self.name, self.wait_seconds = name, wait_seconds


class _Line:
    """The connections to one endpoint."""

    def __init__(self, at: str, endpoint: Endpoint) -> None:
        self.at, self.endpoint = at, endpoint
        url, key = urlsplit(endpoint.base_url), os.environ.get(endpoint.key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{endpoint.key_env} holds characters that no key has")
        scheme, token = "Bearer", key or "none"
        user, password = unquote(url.username or ""), unquote(url.password or "")
        if user or password:
            scheme, token = "Basic", base64.b64encode(f"{user}:{password}".encode()).decode()
        self._secrets = [s for s in (token, key, password, user) if len(s) >= SHORTEST_SECRET]
        self._address = endpoint.address
        self._url, self._scheme, self._token = url, scheme, token
        self.clients: list[openai.AsyncOpenAI] = []
        self._free: list[openai.AsyncOpenAI] = []  # each once for every call that it has room for

    def _borrow(self) -> openai.AsyncOpenAI:
        if not self._free:
            http = openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                trust_env=not _is_local(self._url.hostname or ""),
                # Loading the certificates is slow, and plain HTTP needs none. This trusts no one.
                verify=self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            )
            client = openai.AsyncOpenAI(
                base_url=self._address,
                api_key=self._token,
                default_headers={"Authorization": f"{self._scheme} {self._token}"},
                max_retries=0,  # ours are counted against the budget
                timeout=None,  # its own is for each read, which a trickle would never reach
                http_client=http,
            )
            self.clients.append(client)
            self._free += [client] * CALLS_PER_CLIENT
        return self._free.pop()

    def scrub(self, text: str, words_too: bool = True) -> str:
        """A stand-in key such as "anything" is a word that a reply may use by chance."""
        for secret in self._secrets:
            if words_too or not (secret.isalpha() and len(secret) < 16):
                text = text.replace(secret, "[secret]")
        return text

    async def exchange(self, path: str, body: dict[str, Any], max_bytes: int) -> bytes:
        try:
            client = self._borrow()
        except (ImportError, OSError, ValueError) as error:
            why = f"has no client ({type(error).__name__}); check the proxy and the certificates"
            raise self.stop(why) from None
        try:
            with anyio.fail_after(self.endpoint.timeout):
                return await _post(client, self._address + path, body, max_bytes)
        except (TimeoutError, openai.APITimeoutError):
            raise _Passing("timeout") from None
        except openai.APIStatusError as error:
            raise self._meaning(error) from None
        except EffectFailed:
            raise
        except Exception as error:  # noqa: BLE001  (past the headers, the client wraps nothing)
            never_met = type(error.__cause__).__name__ in ("ConnectError", "ProxyError")
            raise _Passing("unreachable" if never_met else "connection lost") from None
        finally:
            self._free.append(client)

    def _meaning(self, error: openai.APIStatusError) -> Exception:
        status, said = error.status_code, self.scrub(error.message)[:300]
        if status in (401, 403):  # the server's own words often quote a part of the key
            return self.stop(f"refused the key ({status}); check {self.endpoint.key_env or 'it'}")
        if status < 400 or status in (402, 404, 405) or error.code == "insufficient_quota":
            return self.stop(f"answered {status}, so check base_url and model: {said}")
        if status in (408, 409, 429) or status >= 500:
            after = error.response.headers.get("retry-after", "")
            wait = float(after) if after.replace(".", "", 1).isdecimal() else None
            return _Passing("rate limit" if status == 429 else "server error", wait)
        log.warning("%s rejected a request: %s", self.at, said)
        return EffectFailed("rejected")

    def stop(self, why: str) -> RunFailed:
        return RunFailed(
            f"{self.at}: {self.endpoint.address} {why}. Nothing is lost: mend that, and resume"
        )


async def _post(client: openai.AsyncOpenAI, url: str, body: object, max_bytes: int) -> bytes:
    # The header is how the client is told to hand over the body unread, and so unparsed.
    response: Any = await client.post(
        url, cast_to=object, body=body, options={"headers": {"X-Stainless-Raw-Response": "stream"}}
    )
    received = bytearray()
    try:
        async for chunk in response.iter_bytes():
            received += chunk
            if len(received) > max_bytes:
                raise EffectFailed("too long")
    finally:
        with anyio.CancelScope(shield=True):
            await response.close()
    return bytes(received)


def _is_local(host: str) -> bool:
    """A proxy from the environment would take these calls, and the key, off the machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


class Client:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.lines: dict[tuple[str, Endpoint], _Line] = {}
        self._warned: set[tuple[str, str]] = set()

    async def chat(self, request: dict[str, Any]) -> dict[str, Any]:
        at, line = request["oracle"], self._line(request["oracle"])
        body = {"model": request["model"], "messages": request["messages"], **request["parameters"]}
        if "schema" in request:
            named = {"name": "reply", "strict": True, "schema": request["schema"]}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        reply = await self._call(line, "/chat/completions", body, _Completion, MAX_CHAT_BYTES)
        said, finish = reply.choices[0].message, reply.choices[0].finish_reason
        text = line.scrub(said.content or said.refusal or "", words_too=False)
        result = {"text": text, **self._count(at, reply.usage, request["messages"], text)}
        if said.refusal or finish == "content_filter":
            result["failure"] = self._failed(at, "refusal")
        elif finish == "length":
            result["failure"] = self._failed(at, "cut off")
        elif said.content is None:
            result["failure"] = self._failed(at, MALFORMED)
        return result

    async def embed(self, request: dict[str, Any]) -> dict[str, Any]:
        at, given = request["oracle"], request["input"]
        texts = [given] if isinstance(given, str) else given
        body = {"model": request["model"], "input": texts}
        reply = await self._call(
            self._line(at), "/embeddings", body, _Embeddings, MAX_EMBEDDING_BYTES
        )
        tokens = self._count(at, reply.usage, texts, "")
        rows = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        if len(rows) == len(texts) and len(set(map(len, rows))) == 1:
            # Platform arithmetic is safe here, on the far side of the record.
            with np.errstate(all="ignore"):
                vectors = np.array(rows) / np.linalg.norm(rows, axis=1, keepdims=True)
            if vectors.size and np.isfinite(vectors).all():
                return {"vectors": vectors.astype("<f4").tobytes(), **tokens}
        return {"failure": self._failed(at, MALFORMED), **tokens}

    def _line(self, at: str) -> _Line:
        endpoints = self._site.endpoints
        if (at, endpoints[at]) not in self.lines:
            if wanted := endpoints.unnamed(at):
                raise UsageError(
                    f"a new reply is needed from {at}, and an endpoint is called only once you "
                    "name it, since a trace may be someone else's. If you trust it, resume with "
                    + shlex.join(word for setting in wanted for word in ("--set", setting))
                )
            self.lines[at, endpoints[at]] = _Line(at, endpoints[at])
        return self.lines[at, endpoints[at]]

    async def _call(
        self, line: _Line, path: str, body: dict[str, Any], kind: type[T], max_bytes: int
    ) -> T:
        for attempt in range(line.endpoint.retries + 1):
            self._site.ledger.begin_call(line.at, line.endpoint)
            await self._site.save_ledger()
            try:
                return msgspec.json.decode(await line.exchange(path, body, max_bytes), type=kind)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                fault = MALFORMED
                break
            except EffectFailed as failure:
                fault = str(failure)
                break
            except _Passing as passing:
                fault, wait = passing.name, passing.wait_seconds
            if fault == "unreachable":  # nothing was sent
                self._site.ledger.add(f"{line.at}.calls", -1)
            if attempt < line.endpoint.retries:
                wait = FIRST_WAIT_SECONDS * 2**attempt if wait is None else wait
                await anyio.sleep(min(wait, MAX_WAIT_SECONDS))
        if fault == "unreachable":
            raise line.stop("cannot be reached")
        raise EffectFailed(self._failed(line.at, fault))

    def _count(self, at: str, usage: _Usage | None, sent: object, text: str) -> dict[str, int]:
        usage = usage or _Usage()
        prompt = usage.prompt_tokens or len(msgspec.json.encode(sent)) // BYTES_PER_TOKEN
        completion = usage.completion_tokens or len(text.encode()) // BYTES_PER_TOKEN
        self._site.ledger.end_call(at, prompt, completion)
        return {"prompt_tokens": prompt, "completion_tokens": completion}

    def _failed(self, at: str, fault: str) -> str:
        self._site.ledger.add(f"{at}.failures")
        if (at, fault) not in self._warned:
            self._warned.add((at, fault))
            log.warning("%s: a call failed (%s); the summary counts any more", at, fault)
        return fault


@contextlib.asynccontextmanager
async def connect(site: Site) -> AsyncIterator[Client]:
    client = Client(site)
    try:
        yield client
    finally:
        for line in client.lines.values():
            for pool in line.clients:
                await pool.close()
