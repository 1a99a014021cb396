"""minecraft: try every action of a body against a server."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ..cli import app
from ..output import Json, Sets, say, say_json


@app.command()
def minecraft(
    host: Annotated[str, typer.Argument(help="The server's name or address.")] = "embedded",
    port: Annotated[int | None, typer.Option(metavar="N", help="If it is not 25565.")] = None,
    patience: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="How long to wait for a log and food.")
    ] = 30,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Try every action on a Minecraft server. Two players join, and dig and place a few blocks."""
    from ...world.minecraft import Minecraft
    from ...world.minecraft.server import Server
    from .. import calls
    from ..puppets import Puppet, trial

    config = {
        "world": {"kind": Minecraft},
        "server": {"host": host, **({} if port is None else {"port": port})},
        "agents": [{"kind": Puppet, "count": 2}],
    }
    verdicts = []
    with (
        tempfile.TemporaryDirectory() as folder,
        calls.start(config, set=sets or (), out=Path(folder) / "trial.trace") as run,
    ):
        pace = Server.of(run.site.endpoints.server).ticks_per_second
        for verdict in trial(run, int(patience * pace)):
            verdicts.append(verdict)
            if not as_json:
                say(f"{verdict.action:<8}{verdict.outcome:<11}{verdict.detail}".rstrip())
    if as_json:
        say_json({"actions": [verdict._asdict() for verdict in verdicts]})
    if any(verdict.outcome == "failed" for verdict in verdicts):
        raise typer.Exit(1)
