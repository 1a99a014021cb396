"""film."""

from typing import Annotated

import typer

from ..cli import app
from ..output import Code, Json, TracePath, progress_bar, say, say_json


@app.command()
def film(
    trace: TracePath,
    out: Annotated[str, typer.Option(metavar="FILE", help="A new .gif, .png or .webp.")],
    first: Annotated[
        int | None, typer.Option("--from", metavar="T", help="The first tick.")
    ] = None,
    last: Annotated[
        int | None, typer.Option("--to", metavar="T", help="The last; by default the trace's.")
    ] = None,
    every: Annotated[
        int | None,
        typer.Option(metavar="N", help="Ticks to a frame; by default, to fit 200."),
    ] = None,
    fps: Annotated[int, typer.Option(metavar="N", help="Frames a second.")] = 10,
    width: Annotated[int, typer.Option(metavar="PIXELS", help="The picture's width.")] = 800,
    theme: Annotated[str, typer.Option(metavar="NAME", help="light or dark.")] = "dark",
    shade: Annotated[
        str | None, typer.Option(metavar="NAME", help="Colour agents by this, such as energy.")
    ] = None,
    code: Code = None,
    as_json: Json = False,
) -> None:
    """Write a span of ticks as an animation of the map."""
    from ..viewer.film import film

    with progress_bar("Filming") as progress:
        made = film(
            trace,
            out=out,
            first=first,
            last=last,
            every=every,
            fps=fps,
            width=width,
            theme=theme,
            shade=shade,
            code=code,
            progress=progress,
        )
    if as_json:
        say_json(made)
    else:
        say(f"Wrote {made.frames:,} frames, of ticks {made.first} to {made.last}, to {made.path}")
