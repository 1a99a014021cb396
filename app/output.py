"""What the command line prints: results on stdout, and all else on stderr."""

import contextlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Code = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where the model's files are, if not under here.")
]
TracePath = Annotated[str, typer.Argument(metavar="TRACE", show_default=False)]
Ticks = Annotated[int | None, typer.Option(metavar="N", help="Stop when the last tick is N.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key.")
]

_CONTROL = {
    code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)] if chr(code) not in "\n\t"
}
_result = sys.stdout


def claim_stdout() -> None:
    if "--json" in sys.argv and "--help" not in sys.argv:
        sys.stdout = sys.stderr


def say(text: str) -> None:
    """Text from a trace or an agent is printed as text, never as a terminal's escape codes."""
    print(plain(text), file=_result, flush=True)


def plain(text: str) -> str:
    encoding = _result.encoding or "utf-8"
    return text.translate(_CONTROL).encode(encoding, "backslashreplace").decode(encoding)


def say_json(value: object) -> None:
    print(json.dumps(json.loads(to_json(value))), file=_result, flush=True)


def to_json(value: object) -> bytes:
    import msgspec

    return msgspec.json.encode(value, enc_hook=_listed)


def _listed(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def say_table(title: str, rows: Mapping[str, object]) -> None:
    width = max(map(len, rows), default=0)
    say("\n".join([title, *(f"  {name:<{width}}  {value}" for name, value in rows.items())]))


def fail(message: str, details: dict[str, object], as_json: bool) -> None:
    print(f"error: {plain(message)}", file=sys.stderr)
    if as_json:
        say_json({"error": plain(message), **details})


class LogHandler(logging.Handler):
    """Looks stderr up each time, since a progress bar swaps it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(plain(self.format(record)), file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr. It appears at the first report, and a log gets only its last state."""
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console.Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    )
    task, due, latest = bar.add_task(label), 0.0, (0, 0)

    def report(done: int, total: int) -> None:
        nonlocal due, latest
        latest = done, total
        if time.monotonic() > due:
            due = time.monotonic() + 0.2
            bar.update(task, completed=done, total=total)
            bar.start()
            bar.refresh()

    try:
        yield report
    finally:
        if due:
            bar.update(task, completed=latest[0], total=latest[1])
            bar.stop()
