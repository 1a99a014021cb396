"""export."""

from typing import Annotated

import typer

from ..cli import app
from ..output import Code, Json, TracePath, progress_bar, say_json, say_table


@app.command()
def export(
    trace: TracePath,
    out: Annotated[str, typer.Option(metavar="DIR", help="A file for each table goes there.")],
    format: Annotated[str, typer.Option(metavar="parquet|csv")] = "parquet",
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARTS",
            help="Some of metrics, tables, intents, messages, asks, births, deaths, agents and "
            "descriptions. By default, all but the last.",
        ),
    ] = None,
    every: Annotated[
        int, typer.Option(metavar="N", help="Agents' state at every Nth tick, and the last.")
    ] = 1,
    fields: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Only these fields of agents' state.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files.")] = False,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Write a trace's metrics, tables, intents, messages and agents' state as Parquet or CSV."""
    from .. import export as exports

    with progress_bar("exporting") as progress:
        done = exports.export(
            trace,
            out,
            format=format,
            only=only or exports.USUAL,
            every=every,
            fields=fields,
            overwrite=overwrite,
            code=code,
            progress=progress,
        )
    if as_json:
        say_json(done)
    else:
        rows = {each.file.name: f"{each.rows:,} rows" for each in done.tables.values()}
        say_table(f"Wrote ticks 0 to {done.tick} to {done.out}", rows)
