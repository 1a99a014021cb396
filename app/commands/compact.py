"""compact."""

from typing import Annotated

import typer

from ..cli import app
from ..output import Code, Json, TracePath, progress_bar, say_json, say_table


@app.command()
def compact(
    trace: TracePath,
    keep: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Leave the last N ticks whole; by default a tenth, to 1000."
        ),
    ] = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Shrink a trace by dropping what today's code can recompute."""
    from .. import compaction

    with progress_bar("compacting") as progress:
        done = compaction.compact(trace, keep=keep, code=code, progress=progress)
    if as_json:
        say_json(done)
        return
    rows = {"size": f"{done.bytes:,} bytes, from {done.bytes_before:,}", "digest": done.digest}
    if done.skipped:
        rows["left whole"] = f"epoch {', '.join(map(str, done.skipped))}, made by other code"
    reached = max(done.compacted.values(), default=None)
    say_table("Nothing to drop" if reached is None else f"Compacted up to tick {reached}", rows)
