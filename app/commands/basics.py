"""run, resume, replay, verify and info."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..cli import app
from ..output import Code, Json, Sets, Ticks, TracePath, progress_bar, say, say_json, say_table

if TYPE_CHECKING:
    from ..summary import Info, Summary

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Spread heavy cohorts over N processes.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Or over the workers of a Dask scheduler.")
]
Inherit = Annotated[
    str | None, typer.Option(metavar="TRACE", help="Start with what its agents have learned.")
]
Upgrade = Annotated[
    bool, typer.Option("--upgrade", help="Go on under changed code or settings, in a new epoch.")
]


@app.command()
def run(
    config: Annotated[
        str,
        typer.Argument(metavar="CONFIG", help="A TOML file, a bundled name, or a trace to repeat."),
    ] = "colony",
    seed: Annotated[int | None, typer.Option(metavar="N", help="In place of the config's.")] = None,
    ticks: Ticks = None,
    sets: Sets = None,
    out: Annotated[
        str | None, typer.Option(metavar="TRACE", help="By default, a new name under runs/.")
    ] = None,
    actions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Players' actions, by tick, as JSON Lines.")
    ] = None,
    reuse: Annotated[
        str | None, typer.Option(metavar="TRACE", help="Ask only for replies that this lacks.")
    ] = None,
    inherit: Inherit = None,
    workers: Workers = None,
    cluster: Cluster = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Run a colony and record it."""
    from .. import calls

    run_and_report(
        calls.run,
        config,
        as_json,
        seed=seed,
        ticks=ticks,
        set=sets or (),
        out=out,
        code=code,
        actions=actions,
        reuse=reuse,
        inherit=inherit,
        workers=workers,
        cluster=cluster,
    )


@app.command()
def resume(
    trace: TracePath,
    ticks: Ticks = None,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="An endpoint or budget; with --upgrade, any key."
        ),
    ] = None,
    upgrade: Upgrade = False,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="With --upgrade, the new config.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Continue a run that was stopped, or take it further."""
    from .. import calls

    run_and_report(
        calls.resume,
        trace,
        as_json,
        ticks=ticks,
        set=sets or (),
        code=code,
        upgrade=upgrade,
        config=config,
        workers=workers,
        cluster=cluster,
    )


def run_and_report(
    call: Callable[..., "Summary"], first: str, as_json: bool, **options: Any
) -> None:
    from ..summary import Interrupted

    try:
        with progress_bar("running") as progress:
            summary = call(first, progress=progress, **options)
    except Interrupted as interrupted:
        summary = interrupted.summary
    if as_json:
        say_json(summary)
        return
    title = {"complete": "Ran to", "ended": "The world ended at"}.get(summary.status, "Stopped at")
    say_table(
        f"{title} tick {summary.tick}{f': {summary.note}' if summary.note else ''}", _rows(summary)
    )
    where = [str(summary.trace), *(["--code", str(summary.code)] if summary.code else [])]
    say(f"Replay it with: tickwork replay {shlex.join(where)}")
    if summary.status in ("interrupted", "paused"):
        say(f"Go on with: tickwork resume {shlex.join(where + _naming(summary))}")


def _naming(summary: "Summary") -> list[str]:
    """The options with which a resumed run may call its oracles."""
    from ...runtime.oracle_config import Endpoints, tables
    from .. import calls

    config = calls.info(summary.trace).provenance.config
    endpoints = Endpoints(config, trusted=False)
    return [w for at, _ in tables(config) for s in endpoints.unnamed(at) for w in ("--set", s)]


@app.command()
def replay(
    trace: TracePath,
    to: Annotated[int | None, typer.Option(metavar="TICK", help="Stop after this tick.")] = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Compute a run again, offline, and compare every tick with the record."""
    from .. import calls

    with progress_bar("replaying") as progress:
        summary = calls.replay(trace, to=to, code=code, progress=progress)
    since = f"from the upgrade after tick {summary.replayed_from} " * bool(summary.replayed_from)
    _report(summary, f"The replay matches the record {since}up to tick {summary.tick}", as_json)


@app.command()
def verify(trace: TracePath, as_json: Json = False) -> None:
    """Check a trace's records and chain, running no model code."""
    from .. import calls

    summary = calls.verify(trace)
    _report(summary, f"The trace is sound up to its last tick, {summary.tick}", as_json)


@app.command()
def info(trace: TracePath, as_json: Json = False) -> None:
    """Say what a trace holds and what made it."""
    from .. import calls

    found = calls.info(trace)
    if as_json:
        say_json(found)
        return
    made, config = found.provenance, found.provenance.config
    rows = {
        "status": found.status + (f": {found.note}" if found.note else ""),
        "tick": f"{found.tick} of {found.target}",
        "seed": made.seed,
        "world": config["world"]["kind"],
        "agents": ", ".join(f"{entry['count']} of {entry['kind']}" for entry in config["agents"]),
        "systems": ", ".join(made.systems),
        "made with": ", ".join(f"{name} {version}" for name, version in made.versions.items()),
        "commit": f"{made.commit}{', with changes' * made.dirty}" if made.commit else "unknown",
        "source hash": made.source_hash,
        "size": f"{found.bytes:,} bytes, in format {made.format}",
        "digest": found.digest,
    }
    if made.parent:
        rows["forked from"] = f"{made.parent.file} at tick {made.parent.tick}"
    if made.inherited:
        rows["inherited from"] = f"{made.inherited.file} at tick {made.inherited.tick}"
    if found.compacted:
        rows["compacted"] = f"up to tick {max(found.compacted.values())}"
    say_table(str(found.trace), rows)
    if len(found.epochs) > 1:
        say_table("Epochs", _epochs(found))
    if found.metrics:
        say_table("Metrics", _metrics(found))
    if found.usage:
        say_table("Usage", found.usage)


def _epochs(found: "Info") -> dict[str, object]:
    rows: dict[str, object] = {}
    ends = [*(epoch.after for epoch in found.epochs[1:]), found.tick]
    for epoch, last in zip(found.epochs, ends, strict=True):
        made = epoch.provenance
        facts = [
            f"ticks {epoch.after + 1} to {last}" if last > epoch.after else "no ticks yet",
            f"Tickwork {made.versions['tickwork']}",
            made.commit and f"commit {made.commit[:12]}{', with changes' * made.dirty}",
            epoch.changed and f"changed {', '.join(epoch.changed)}",
            *(f"withdrew the mail of input {number}" for number in epoch.withdrawn),
            epoch.migrated and f"migrated {', '.join(epoch.migrated)}",
        ]
        rows[str(epoch.number)] = "; ".join(str(fact) for fact in facts if fact)
    return rows


def _report(summary: "Summary", title: str, as_json: bool) -> None:
    if as_json:
        say_json(summary)
    else:
        say_table(title, {"digest": summary.digest})


def _metrics(summary: "Summary") -> dict[str, object]:
    return {
        name: f"{value:.6g}" if isinstance(value, float) else value
        for name, value in summary.metrics.items()
    }


def _rows(summary: "Summary") -> dict[str, object]:
    return _metrics(summary) | summary.usage | {"digest": summary.digest, "trace": summary.trace}
