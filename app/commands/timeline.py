"""show, why, fork and diff."""

import json
from typing import Annotated, Any

import typer

from ...traces.errors import UsageError
from ..cli import app
from ..output import Code, Json, Sets, Ticks, TracePath, say, say_json
from .basics import Upgrade, run_and_report

Tick = Annotated[int, typer.Option(metavar="T", help="The tick.", show_default=False)]


def _bound(text: str) -> Any:
    return typer.Option(metavar="N", help=text, show_default=False)


@app.command()
def show(
    trace: TracePath,
    tick: Tick,
    agent: Annotated[
        int | None, typer.Option(metavar="A", help="An id, in place of the world.")
    ] = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Show the world, or one agent's state, observation, mail and intents, at a tick."""
    from ..timeline import travel

    _report(travel.show(trace, tick, agent, code=code), as_json)


@app.command()
def why(
    trace: TracePath,
    tick: Tick,
    agent: Annotated[int, typer.Option(metavar="A", help="The agent's id.", show_default=False)],
    depth: Annotated[int | None, _bound("Levels of causes; 8 by default.")] = None,
    limit: Annotated[int | None, _bound("Events in the tree; 60 by default.")] = None,
    lookback: Annotated[
        int | None, _bound("Ticks that one link may span; 1000 by default.")
    ] = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Show what an agent did or suffered in a tick, and the chain of causes behind it."""
    from ..timeline import travel

    bounds = {"depth": depth, "limit": limit, "lookback": lookback}
    given = {name: value for name, value in bounds.items() if value is not None}
    _report(travel.why(trace, tick, agent, code=code, **given), as_json)


@app.command()
def fork(
    trace: TracePath,
    at: Annotated[
        int, typer.Option(metavar="T", help="The last tick to keep.", show_default=False)
    ],
    out: Annotated[
        str | None, typer.Option(metavar="TRACE", help="By default, a new name under runs/.")
    ] = None,
    ticks: Ticks = None,
    sets: Sets = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="[AGENT=]JSON",
            help='An input for the world, or mail for an agent: {"$": "Rain", "mm": 3}.',
        ),
    ] = None,
    upgrade: Upgrade = False,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Branch a run at a tick into a new trace, or rescue the sound part of a damaged one."""
    from ..timeline.fork import fork

    injected = [_input(text) for text in inputs or ()]
    run_and_report(
        fork,
        trace,
        as_json,
        at=at,
        upgrade=upgrade,
        out=out,
        ticks=ticks,
        set=sets or (),
        inputs=injected,
        code=code,
    )


@app.command()
def diff(
    left: TracePath,
    right: TracePath,
    recompute: Annotated[
        bool, typer.Option(help="Run the model if only a state with no snapshot differs.")
    ] = True,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Find the first tick at which two traces differ, and what differs in it."""
    from ..timeline.compare import diff

    comparison = diff(left, right, code=code, recompute=recompute)
    _report(comparison, as_json)
    raise typer.Exit(0 if comparison.same else 1)


def _input(text: str) -> tuple[Any, int | None]:
    agent, equals, value = text.partition("=")
    try:
        if equals and agent.strip().isdecimal():
            return json.loads(value), int(agent)
        return json.loads(text), None
    except (ValueError, RecursionError) as error:
        raise UsageError(f'--input takes JSON such as {{"$": "Rain", "mm": 3}}: {error}') from None


def _report(answer: object, as_json: bool) -> None:
    if as_json:
        say_json(answer)
    else:
        say(str(answer))
