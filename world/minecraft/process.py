"""A Node script in a process of its own, and the frames of MessagePack that pass over its stdio."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import anyio
import msgspec
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

SCRIPTS = Path(__file__).parent / "node"

GRACE_SECONDS = 4
MAX_FRAME_BYTES = 64 << 20
KEPT_STDERR_BYTES = 1500


class Node(NamedTuple):
    program: str
    #: The folder that holds node_modules.
    packages: Path


class Gone(Exception):
    """The script has stopped, or has said something that is no frame."""


class Script:
    """It ends when its stdin closes, so it ends with this process, however that comes about."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._stdin = process, process.stdin
        self._stdout = BufferedByteReceiveStream(process.stdout)
        self._stderr = b""

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, node: Node, name: str, *args: str) -> AsyncIterator[Self]:
        # With DEBUG set, the libraries print packets and tokens.
        env = {key: value for key, value in os.environ.items() if "DEBUG" not in key.upper()}
        process = await anyio.open_process(
            [node.program, SCRIPTS / name, *args],
            cwd=node.packages,
            env=env,
            start_new_session=True,  # Ctrl-C is for the colony, which then finishes its tick
        )
        script = cls(process)
        failure = None
        async with anyio.create_task_group() as group:
            group.start_soon(script._listen)
            try:
                yield script
            except Exception as error:  # noqa: BLE001  (or it would come out in a group)
                failure = error
            finally:
                await script._stop()
                group.cancel_scope.cancel()
        if failure:
            raise failure

    @property
    def last_words(self) -> str:
        return self._stderr.decode(errors="replace").strip() or f"status {self._process.returncode}"

    async def send(self, value: object) -> None:
        body = msgspec.msgpack.encode(value)
        try:
            await self._stdin.send(len(body).to_bytes(4, "big") + body)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError) as error:
            raise Gone from error

    async def receive(self) -> dict[str, Any]:
        try:
            length = int.from_bytes(await self._stdout.receive_exactly(4), "big")
            if length > MAX_FRAME_BYTES:
                raise Gone
            return msgspec.msgpack.decode(await self._stdout.receive_exactly(length), type=dict)
        except (anyio.IncompleteRead, anyio.ClosedResourceError, msgspec.DecodeError) as error:
            raise Gone from error

    async def wait(self, seconds: float | None = None) -> int | None:
        """Its exit status, if it ends within that time."""
        with anyio.move_on_after(seconds):
            await self._process.wait()
        return self._process.returncode

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()

    async def _listen(self) -> None:
        assert self._process.stderr
        with contextlib.suppress(anyio.ClosedResourceError):
            async for chunk in self._process.stderr:
                self._stderr = (self._stderr + chunk)[-KEPT_STDERR_BYTES:]

    async def _stop(self) -> None:
        with anyio.CancelScope(shield=True):
            with contextlib.suppress(anyio.BrokenResourceError, OSError):
                await self._stdin.aclose()
            if await self.wait(GRACE_SECONDS) is None:
                self.kill()
            await self._process.aclose()
