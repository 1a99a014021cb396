"""`export` and `tables`, as Python calls."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..runtime.errors import nearest
from ..runtime.scenario import MAX_TICKS, whole_number
from ..traces.errors import UsageError, WriteFailed
from .calls import Progress
from .config import PathLike
from .extras import need
from .provenance import loader_for
from .recompute import check_tick, opened

if TYPE_CHECKING:
    from ..traces.arrow import Table

RECORDED = ("metrics", "tables", "intents", "messages", "asks", "births", "deaths")
RECOMPUTED = ("agents", "descriptions")
DROPPED_BY_COMPACTION = ("intents", "messages", "asks")
USUAL = (*RECORDED, "agents")
FORMATS = ("parquet", "csv")


class Written(msgspec.Struct):
    file: Path
    rows: int
    columns: list[str]


class Export(msgspec.Struct):
    out: Path
    tick: int  # the last that it covers
    tables: dict[str, Written]


def export(
    trace: PathLike,
    out: PathLike,
    *,
    format: str = "parquet",
    only: str | Iterable[str] = USUAL,
    every: int = 1,
    fields: str | Iterable[str] | None = None,
    overwrite: bool = False,
    code: PathLike | None = None,
    progress: Progress | None = None,
) -> Export:
    """Write a trace's tables to a folder, a file for each, in memory that does not grow with it.

    Agents' state is recomputed at each `every`th tick and the last, and can be cut to `fields`.
    """
    if format not in FORMATS:
        raise UsageError(f"no format is named {format!r}; {nearest(format, FORMATS)}")
    need("pyarrow", "data", "export")
    folder, parts, written = Path(out), _parts(only), {}

    def file_for(name: str) -> Path:
        file = folder / f"{name}.{format}"
        if os.path.lexists(file) and not overwrite:
            raise UsageError(f"{file} exists; name another --out, or allow --overwrite")
        return file

    with opened(trace):  # so that a wrong name leaves no folder behind
        pass
    if "metrics" in parts:  # the one file that is known before all the work is done
        file_for("metrics")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".export-", dir=folder)
    except OSError as error:
        raise UsageError(f"cannot write in {folder}: {error.strerror}") from error
    with scratch as spool, _writing(folder):
        last, found = _gather(trace, Path(spool), parts, every, fields, code, progress)
        for name, table in found.items():
            written[name] = Written(file_for(name), table.rows, table.schema.names)
        for name, table in found.items():
            write = table.write_csv if format == "csv" else table.write_parquet
            write(Path(spool, written[name].file.name))
        for each in written.values():
            Path(spool, each.file.name).replace(each.file)
    return Export(folder, last, written)


def tables(
    trace: PathLike,
    *,
    only: str | Iterable[str] = USUAL,
    every: int = 1,
    fields: str | Iterable[str] | None = None,
    code: PathLike | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """The same tables in memory, each a `pyarrow.Table`, under the names of their files."""
    need("pyarrow", "data", "tables")
    with tempfile.TemporaryDirectory(prefix="tickwork-") as spool, _writing(Path(spool)):
        _, found = _gather(trace, Path(spool), _parts(only), every, fields, code, progress)
        return {name: table.read() for name, table in found.items()}


def _gather(
    path: PathLike,
    folder: Path,
    parts: set[str],
    every: int,
    fields: str | Iterable[str] | None,
    code: PathLike | None,
    progress: Progress | None,
) -> tuple[int, dict[str, "Table"]]:
    from ..traces.arrow import Spool
    from ..traces.export import COLUMNS, add_record
    from .states import States

    spool = Spool(folder)
    whole_number("every", every, 1, MAX_TICKS)
    if "metrics" in parts:
        spool.table("metrics").declare(COLUMNS["metrics"])
    with opened(path, code) as trace:
        last, states = check_tick(trace, trace.head.tick), None
        if not parts.isdisjoint(RECOMPUTED):
            try:
                chosen = None if fields is None else _words(fields)
                states = States(trace, loader_for(trace, code), spool, parts, chosen)
            except UsageError as error:
                raise UsageError(
                    f"{error}. Agents' state is recomputed, whereas "
                    f"--only {','.join(RECORDED)} needs no code"
                ) from error
        read = trace.stored if parts.isdisjoint(DROPPED_BY_COMPACTION) else trace.record
        for tick in range(last + 1):
            # State comes first, since computing it also brings back a compacted tick's events.
            if states and (tick % every == 0 or tick == last) and states.reaches(tick):
                states.add(tick)
            if not parts.isdisjoint(RECORDED):
                add_record(spool, read(tick), parts)
            if progress:
                progress(tick, last)
        if states:
            states.check_fields()
    return last, spool.named()


def _parts(only: str | Iterable[str]) -> set[str]:
    parts = _words(only)
    for part in parts:
        if part not in RECORDED + RECOMPUTED:
            raise UsageError(f"no part is named {part!r}; {nearest(part, RECORDED + RECOMPUTED)}")
    return set(parts)


def _words(given: str | Iterable[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [word.strip() for text in texts for word in text.split(",")]


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteFailed(f"cannot write in {folder}: {error.strerror or error}") from error
