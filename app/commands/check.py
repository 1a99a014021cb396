"""check and evidence."""

from typing import Annotated

import typer

from ..cli import app
from ..output import Code, Json, Sets, Ticks, progress_bar, say, say_json, say_table


@app.command()
def check(
    config: Annotated[
        str, typer.Argument(metavar="CONFIG", help="A TOML file or a bundled name.")
    ] = "colony",
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Seeds 0 to N-1, in place of the config's.")
    ] = None,
    ticks: Ticks = None,
    processes: Annotated[
        int, typer.Option(metavar="N", help="How many children share the variations (2 at least).")
    ] = 4,
    sets: Sets = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Look for whatever would keep a model from replaying, and say where it is."""
    from ..checks import lockstep

    with progress_bar("checking") as progress:
        checked = lockstep.check(
            config,
            seeds=seeds,
            ticks=ticks,
            processes=processes,
            set=sets or (),
            code=code,
            progress=progress,
        )
    if as_json:
        say_json(checked)
        return
    rows = {f"seed {run.seed}, to tick {run.tick}": run.digest for run in checked.runs}
    say_table(
        f"No leak found. Every tick came out the same with: {'; '.join(checked.processes)}", rows
    )
    for caution in checked.cautions:
        say("\n".join(caution.lines("Unsafe, though it changed nothing here")))


@app.command()
def evidence(
    golden: Annotated[
        str | None, typer.Option(metavar="DIR", help="Golden traces, if not the checkout's.")
    ] = None,
    ticks: Annotated[int, typer.Option(metavar="N", help="For each bundled config.")] = 50,
    as_json: Json = False,
) -> None:
    """Try the claims about determinism on this machine, and print how each came out."""
    from ..checks.evidence import gather

    findings = []
    for finding in gather(golden, ticks):
        findings.append(finding)
        if not as_json:
            verdict = {True: "holds", False: "FAILS", None: "not tried"}[finding.holds]
            say(f"{finding.claim:<51} {verdict:<9} {finding.detail}")
    holds = all(finding.holds is not False for finding in findings)
    if as_json:
        say_json({"holds": holds, "findings": findings})
    raise typer.Exit(0 if holds else 1)
