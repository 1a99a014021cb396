"""The page, and the routes that only it needs."""

import threading
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from ..recompute import colony_in_reach
from ..service.branches import Branches
from ..service.reading import Branch, Tick, json_response
from . import forms, inks, tables
from .frames import frame_at
from .overview import Overview
from .reel import Reel

PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def routes(branches: Branches) -> APIRouter:
    router = APIRouter()
    files = {file.name: file for file in PAGE.iterdir() if file.suffix in MEDIA_TYPES}
    overviews: dict[int, Overview] = {}
    reels: dict[int, Reel] = {}
    reading, winding = threading.Lock(), threading.Lock()

    @router.get("/", include_in_schema=False)
    async def index() -> Response:
        return await file("index.html")

    @router.get("/page/{name}", include_in_schema=False)
    async def file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=MEDIA_TYPES[files[name].suffix])

    @router.get("/api/viewer/about")
    def about(request: Request) -> Response:
        """The world's name and player actions, the map's colours, and whether it is live."""
        live = "/api/stream" in request.app.openapi()["paths"]
        with branches.timeline(0) as timeline:
            colony = colony_in_reach(timeline.trace, timeline.seeker.loader)
            world = {"world": type(colony.world).__name__, "actions": forms.actions_of(colony)}
        return json_response(world | {"inks": inks.for_the_page(), "live": live})

    @router.get("/api/viewer/frame")
    def frame(tick: Tick, branch: Branch = 0) -> Response:
        """The map and the metrics after a tick, as in the stream."""
        reel = reels.get(branch)
        if reel and reel.path == branches.path(branch) and (made := reel.frame(tick)):
            return Response(made, media_type="application/json")
        with branches.timeline(branch) as timeline:
            return json_response(frame_at(timeline.seeker, tick))

    @router.get("/api/viewer/reel")
    def wind(branch: Branch = 0) -> Response:
        """Make some frames ahead of time, from tick 0 on. Ask again while `more` is true."""
        path = branches.path(branch)
        with winding:
            if branch not in reels or reels[branch].path != path:
                for other in [n for n in reels if n and branch]:  # one fork's, to bound memory
                    del reels[other]
                reels[branch] = Reel(path, branches.code)
            return json_response(reels[branch].wind())

    @router.get("/api/viewer/tables")
    def all_tables(
        tick: Tick, page: Annotated[int, Query(ge=0)] = 0, branch: Branch = 0
    ) -> Response:
        """The world's fields, a page of agents, and the tick's intents, inputs and rows."""
        with branches.timeline(branch) as timeline:
            return json_response(tables.tables_at(timeline.seeker, tick, page))

    @router.get("/api/viewer/agent")
    def one_agent(tick: Tick, agent: int, branch: Branch = 0) -> Response:
        """What /api/state gives of an agent, shortened and put into words."""
        with branches.timeline(branch) as timeline:
            return json_response(tables.dossier(timeline, tick, agent))

    @router.get("/api/viewer/settings")
    def settings(tick: Tick) -> Response:
        """Keys that a fork could change, with their values at a tick."""
        with branches.timeline(0) as timeline:
            return json_response(forms.settings_of(timeline.seeker.colony(tick)))

    @router.get("/api/viewer/overview")
    def overview(branch: Branch = 0) -> Response:
        """Metrics and marks in buckets of ticks. Ask again while `read_to` is below `tick`."""
        path = branches.path(branch)
        with reading:
            if branch not in overviews or overviews[branch].path != path:  # after a rewind
                overviews[branch] = Overview(path)
            return json_response(overviews[branch].summary())

    return router
