"""serve, view and follow."""

import json
import os
import sys
from typing import Annotated

import typer

from ..cli import app
from ..output import Code, Json, Sets, Ticks, TracePath, say, say_json, say_table
from .basics import Inherit, Upgrade

Host = Annotated[str, typer.Option(metavar="H", help="The address to listen on.")]
Port = Annotated[int, typer.Option(metavar="P", help="0 takes any free port.")]


@app.command()
def serve(
    out: Annotated[str, typer.Option(metavar="TRACE", help="If it exists, the colony goes on.")],
    config: Annotated[
        str | None, typer.Argument(help="By default the trace's, or else colony.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="In place of the config's.")] = None,
    sets: Sets = None,
    ticks: Ticks = None,
    rate: Annotated[float, typer.Option(metavar="N", help="Ticks a second; 0 is flat out.")] = 10,
    paused: Annotated[bool, typer.Option("--paused", help="Start paused.")] = False,
    host: Host = "127.0.0.1",
    port: Port = 8750,
    stall: Annotated[
        float, typer.Option(metavar="SECONDS", help="A longer tick fails /healthz.")
    ] = 60,
    upgrade: Upgrade = False,
    inherit: Inherit = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Compact the trace to stay under, say, 20GB.")
    ] = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Run a colony until it is stopped, with a viewer and an HTTP API."""
    from ..extras import need

    need("structlog", "service", "serving")
    from ..service import logs, serve

    logs.configure()
    summary = serve.serve(
        config,
        out=out,
        seed=seed,
        set=sets or (),
        ticks=ticks,
        rate=rate or None,
        paused=paused,
        host=host,
        port=port,
        stall_seconds=stall,
        upgrade=upgrade,
        inherit=inherit,
        max_size=max_size,
        code=code,
        ready=lambda link: _announce(link, as_json),
    )
    if as_json:
        say_json(summary)
    else:
        say_table(
            f"Stopped at tick {summary.tick}{f': {summary.note}' if summary.note else ''}",
            {"digest": summary.digest, "trace": summary.trace},
        )


@app.command()
def view(
    trace: TracePath,
    host: Host = "127.0.0.1",
    port: Port = 0,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Open a trace in the viewer."""
    from ..service import serve

    def announce(link: str) -> None:
        if as_json:
            say_json({"link": link})
        else:
            _announce(link, False)

    serve.view(trace, host=host, port=port, code=code, ready=announce)


@app.command()
def follow(
    url: Annotated[str, typer.Argument(help="The link that serve printed.")],
    ticks: Ticks = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Compute a served colony here too, and check each of its digests."""
    from ..service import follow

    followed = follow.follow(url, ticks=ticks, code=code)
    if as_json:
        say_json(followed)
    else:
        say_table(
            f"Agreed on {followed.checked} ticks, up to tick {followed.tick}",
            {"digest": followed.digest},
        )


def _announce(link: str, as_json: bool) -> None:
    from ..service.wire import TOKEN_VARIABLE

    if as_json:  # stdout is kept for the one object at the end
        if os.environ.get(TOKEN_VARIABLE):  # one that lasts must stay out of the log
            link = link.partition("#")[0]
        print(json.dumps({"event": "Viewer", "link": link}), file=sys.stderr, flush=True)
    else:
        say(f"Viewer: {link}")
