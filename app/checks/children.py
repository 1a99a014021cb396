"""Starting the children of a check, and talking to them."""

import contextlib
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import IO, Any

from ...runtime.errors import RunFailed
from ...runtime.scenario import Scenario
from ...traces.errors import UsageError
from . import wire
from .variations import Variation, environment, share_out
from .wire import Answer, Order, Prepare

#: How long a child may take over one tick, in which it may have to compile every kernel.
PATIENCE_SECONDS = 1800


class Process:
    def __init__(self, number: int, variations: list[Variation], log: IO[bytes]) -> None:
        self.variations, self._log = variations, log
        self.name = ", ".join(each.value for each in variations) or f"hash seed {number + 1}"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__package__}.child import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment(number, variations),
        )
        self._answers: queue.SimpleQueue[Answer | None] = queue.SimpleQueue()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def tell(self, order: Order) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `hear` says why
            wire.send(self._process.stdin, order)

    def hear(self) -> Answer:
        try:
            answer = self._answers.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            raise RunFailed(
                f"the child with {self.name} has been silent for {PATIENCE_SECONDS} s"
            ) from None
        if answer is None:
            self._answers.put(None)  # for whoever asks next
            status = self._process.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise RunFailed(f"the child with {self.name} ended with status {status}: {last[:500]}")
        return answer

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()
            self._listener.join()

    def _listen(self) -> None:
        assert self._process.stdout
        while answer := wire.receive(self._process.stdout, Answer):
            self._answers.put(answer)
        self._answers.put(None)


@contextlib.contextmanager
def started(scenario: Scenario, processes: int) -> Iterator[list[Process]]:
    """Children that have loaded the model, so that no effect is spent if one of them cannot."""
    config, loader = config_of(scenario), scenario.loader
    fence = str(loader.fence) if loader.fence else None
    modules = [kind.__module__ for kind in scenario.kinds]
    with contextlib.ExitStack() as stack:
        children = []
        for number, variations in enumerate(share_out(processes)):
            child = Process(number, variations, stack.enter_context(tempfile.TemporaryFile()))
            stack.callback(child.close)
            children.append(child)
            path = list(map(str, sys.path))
            child.tell(Prepare(variations, config, str(loader.folder), fence, path, modules))
        for child in children:
            if failure := child.hear().failure:
                raise UsageError(f"a child process cannot load the model: {failure}")
        yield children


def config_of(scenario: Scenario) -> dict[str, Any]:
    """The config from which a child makes the same scenario."""
    config = scenario.resolved()
    for table, kind in zip([config["world"], *config["agents"]], scenario.kinds, strict=True):
        table["kind"] = _reachable(table["kind"], kind)
    return config


def _reachable(reference: str, kind: type) -> str:
    """A reference that another process can follow. Pytest's modules are on no path."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if "<locals>" in kind.__qualname__ or not (file or ".py:" in reference):
        raise UsageError(
            f"{kind.__name__} was defined in a function or at a prompt, where the child processes "
            "cannot find it; move it to the top level of a file"
        )
    package = kind.__module__.partition(".")[0]
    by_module = reference.startswith(f"{kind.__module__}:") and package != "tickwork"
    if by_module and (package == "__main__" or not PathFinder.find_spec(package)):
        return f"{file}:{kind.__qualname__}"
    return reference
