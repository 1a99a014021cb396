"""sweep, reproduce and gates."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from ..cli import app
from ..output import Code, Json, Sets, Ticks, fail, progress_bar, say, say_json, say_table

if TYPE_CHECKING:
    from ..experiments.reproduction import Parting
    from ..experiments.table import Sweep

LISTED = 12

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Processes on this machine; by default, one a core.")
]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
Wait = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long a cluster may have no workers.")
]


@app.command()
def sweep(
    config: Annotated[
        str, typer.Argument(help="A config, an experiment file, or the name of a bundled one.")
    ] = "colony",
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Run seeds 0 to N-1.")] = None,
    ticks: Ticks = None,
    sets: Sets = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Run each of these values.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="A sweep that was stopped there goes on.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    ship: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="More files to send to the cluster.")
    ] = None,
    wait: Wait = 60,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="End a run that takes longer.")
    ] = None,
    traces: Annotated[bool, typer.Option(help="Keep each finished run's trace.")] = True,
    log: Annotated[str, typer.Option(metavar="FILE", help="The gate log.")] = "gates.jsonl",
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Run seeds by a grid of settings in parallel, write a table and a report, and judge gates."""
    from ..experiments import sweeps

    try:
        with progress_bar("sweeping") as progress:
            done = sweeps.sweep(
                config,
                seeds=seeds,
                ticks=ticks,
                set=sets or (),
                grid=grid or (),
                out=out,
                workers=workers,
                cluster=cluster,
                ship=ship or (),
                wait=wait,
                timeout=timeout,
                traces=traces,
                log=log,
                code=code,
                progress=progress,
            )
    except sweeps.SweepInterrupted as interrupted:
        done = interrupted.sweep
    if as_json:
        say_json(done)
    else:
        _tell(done)
    if unfinished := len(done.runs) - done.finished:
        again = shlex.join(["--out", str(done.out)])
        fail(f"{unfinished:,} runs did not finish; to go on, repeat this with {again}", {}, False)
    if unfinished or done.verdict not in (None, "PASS"):
        raise typer.Exit(1)


@app.command()
def reproduce(
    receipt: Annotated[
        str,
        typer.Argument(help="A receipt, its sweep's folder, or a gate log.", show_default=False),
    ],
    entry: Annotated[
        int | None, typer.Option(metavar="N", help="Which of a log's receipts, if not the last.")
    ] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="An oracle's endpoint, limits or budget."),
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Keep the new traces.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    wait: Wait = 60,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Run a receipt's experiment again, and say whether it holds or where it parts."""
    from ...traces.plain import printable
    from ..experiments import reproduction

    with progress_bar("reproducing") as progress:
        found = reproduction.reproduce(
            receipt,
            entry=entry,
            set=sets or (),
            out=out,
            workers=workers,
            cluster=cluster,
            wait=wait,
            code=code,
            progress=progress,
        )
    if as_json:
        say_json(found)
    else:
        same = f"{found.runs - len(found.partings):,} of {found.runs:,} runs are the same"
        verdict = f"the verdict was {found.stated}, and is {found.verdict}"
        say(f"The receipt {'holds' if found.holds else 'does not hold'}: {same}; {verdict}.")
        _list([f"{finding.verdict}  {finding}" for finding in found.findings])
        _list([_parting(parting) for parting in found.partings])
        if found.changed:
            say(f"Changed since the receipt: {printable(', '.join(found.changed))}.")
        if found.commit and not found.holds:
            say(f"It was made at commit {found.commit}{', with changes' * found.dirty}.")
    if not found.holds:
        raise typer.Exit(1)


@app.command()
def gates(log: Annotated[str, typer.Argument()] = "gates.jsonl", as_json: Json = False) -> None:
    """Check a gate log's chain, and list its verdicts."""
    from ...traces.plain import printable
    from ..experiments.receipts import gate_log

    found = gate_log(log)
    if as_json:
        say_json(found)
        return
    rows = {
        str(number): printable(
            f"{e.verdict:<8}  {e.issued}  {(e.commit or 'no commit')[:12]:<12}"
            f"{'+' if e.dirty else ' '} {e.name}"
        )
        for number, e in enumerate(found.entries, 1)
    }
    say_table(f"The chain is sound, and its head is {found.head}", rows)


def _tell(done: "Sweep") -> None:
    from ..experiments.job import FINISHED
    from ..experiments.journal import REPORT, TABLE
    from ..experiments.plan import label_of, spell_run
    from ..experiments.plots import number

    say(f"Finished {done.finished:,} of {len(done.runs):,} runs")
    gated = {finding.gate.metric for finding in done.findings}
    rows = [
        (
            label_of(m.arm, m.settings),
            m.metric,
            number(m.mean)
            if m.high is None
            else f"{number(m.mean, m.high - m.mean)} +- {number(m.high - m.mean)}",
        )
        for m in sorted(done.means, key=lambda mean: mean.metric)
        if m.metric in gated or not gated
    ]
    left, middle = (max((len(row[n]) for row in rows), default=0) for n in (0, 1))
    _list(
        [f"{metric:<{middle}}  {cell:<{left}}  {mean}" for cell, metric, mean in rows], 2 * LISTED
    )
    _list(
        [
            f"{spell_run(run.seed, label_of(run.arm, run.settings))}: {run.status}: {run.note}"
            for run in done.runs
            if run.status not in FINISHED and run.note
        ]
    )
    say_table("Wrote", {"table": done.out / TABLE, "report": done.out / REPORT})
    if done.usage:
        say_table("Usage", done.usage)
    if done.verdict:
        say(f"Verdict: {done.verdict}")
        _list([f"{finding.verdict}  {finding}" for finding in done.findings])
        say(f"Check it with: {shlex.join(['tickwork', 'reproduce', str(done.receipt)])}")


def _parting(parting: "Parting") -> str:
    from ..experiments.plan import spell_run

    line, same, first = spell_run(parting.seed, parting.cell), parting.same_to, parting.diverged_at
    if same is not None and first is not None:
        line += (
            f" parts at tick {first}"
            if first == same + 1
            else f" parts in ticks {same + 1} to {first}"
        )
    return f"{line}: {parting.how}"


def _list(lines: list[str], most: int = LISTED) -> None:
    from ...traces.plain import printable

    for line in lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most):
        say(f"  {printable(line)}")
