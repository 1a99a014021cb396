"""Helper processes that cannot outlive their parent, however it ends."""

import os
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import IO

_LENGTH = struct.Struct("<Q")


class Helper:
    """A module of Tickwork, run as a process that trades messages with this one.

    Unlike `multiprocessing`, it does not run the user's script again, and may be started by a
    daemon. It has a session of its own, so that Ctrl-C reaches the parent alone.
    """

    def __init__(self, module: str, *args: str, env: Mapping[str, str] = {}) -> None:
        path = os.pathsep.join(folder or os.curdir for folder in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": path, **env},
            start_new_session=True,
        )
        assert self.process.stdin
        assert self.process.stdout
        self._to, self._from = self.process.stdin, self.process.stdout
        self._sending = threading.Lock()

    def send(self, message: bytes) -> None:
        """To a helper that has died, it is lost, as `receive` will show."""
        try:
            with self._sending:
                _write(self._to, message)
        except (OSError, ValueError):
            pass

    def receive(self) -> bytes | None:
        """The next message, or None if the helper has died."""
        return _read(self._from)

    def kill(self) -> None:
        self.process.kill()

    def close(self) -> int:
        """End the helper, and return its exit status."""
        self.kill()
        for pipe in (self._to, self._from):
            try:
                pipe.close()
            except OSError:  # what was left in its buffer has nowhere to go
                continue
        return self.process.wait()


def serve_parent(on_message: Callable[[bytes], object]) -> Callable[[bytes], None]:
    """Call it first in a helper. It returns the function that sends to the parent.

    The pipe from the parent closes even if that is killed outright, and this process ends then.
    """
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a model prints must not mix with the messages
    sys.stdout = sys.stderr

    def listen() -> None:
        while (message := _read(inbox)) is not None:
            on_message(message)
        os._exit(0)

    def send(message: bytes) -> None:
        try:
            _write(outbox, message)
        except OSError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return send


def _write(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(_LENGTH.pack(len(message)) + message)
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes | None:
    header = pipe.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(header)
    message = pipe.read(length)
    return message if len(message) == length else None
