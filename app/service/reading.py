"""The routes that read a trace, whether it is live or finished."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from ...runtime.scenario import MAX_TICKS
from ...traces.encoding import pack
from ...traces.store import Stream
from ..output import to_json
from ..timeline import inquiry
from ..timeline.compare import diff
from .branches import Branches
from .wire import Beginning, Entered, Progress, mark

Tick = Annotated[int, Field(ge=0, le=MAX_TICKS)]
Branch = Annotated[int, Query(ge=0, description="0 is the trace served; forks made here follow")]

PROGRESS_TICKS = 4096
PROGRESS_BYTES = 4 << 20


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ForkRequest(Body):
    at: Tick
    set: dict[str, Any] = {}
    ticks: Tick | None = Field(None, description="Its last tick; by default its parent's")
    branch: int = 0


def json_response(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


def routes(branches: Branches) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/branches")
    def list_branches() -> Response:
        """Each branch's file name, last tick, digest, metrics, config and parent."""
        return json_response([_describe(branches, branch) for branch in range(len(branches))])

    @router.get("/state")
    def state(tick: Tick, agent: int | None = None, branch: Branch = 0) -> Response:
        """The world after a tick or, with `agent`, one agent in it: what `tickwork show` gives."""
        with branches.timeline(branch) as timeline:
            return json_response(timeline.show(tick, agent))

    @router.get("/why")
    def why(tick: Tick, agent: int, depth: int = inquiry.DEPTH, branch: Branch = 0) -> Response:
        """The tree of causes behind what an agent did or suffered in a tick."""
        with branches.timeline(branch) as timeline:
            return json_response(timeline.why(tick, agent, depth=depth))

    @router.post("/fork")
    def fork(request: ForkRequest) -> Response:
        """Branch at a tick into a trace beside this one, and run the branch."""
        branch = branches.fork(request.branch, request.at, request.set, request.ticks)
        return json_response(_describe(branches, branch))

    @router.get("/diff")
    def compare(right: int, left: int = 0) -> Response:
        """Where two branches first differ: what `tickwork diff` gives."""
        paths = branches.path(left), branches.path(right)
        comparison = diff(*paths, code=branches.code)
        comparison.left, comparison.right = (path.name for path in paths)
        return json_response(comparison)

    @router.get("/peer/beginning")
    def beginning(before: Tick = MAX_TICKS) -> Response:
        """For `tickwork follow`: the provenance and a snapshot, as MessagePack."""
        with branches.timeline(0) as timeline:
            trace = timeline.trace
            epoch = trace.epochs[-1]
            tick = max(min(trace.head.tick, before - 1), epoch.after, 0)
            snapshot = trace.snapshot(tick, onward=True)
            packed = pack(Beginning(trace.path.name, epoch.provenance, snapshot, mark(epoch)))
        return Response(packed, media_type="application/vnd.msgpack")

    @router.get("/peer/ticks")
    def ticks(after: Tick) -> Response:
        """For `tickwork follow`: the inputs and digests of the next ticks, as MessagePack."""
        with branches.timeline(0) as timeline:
            trace, size = timeline.trace, 0
            progress = Progress(trace.path.name, [], mark(trace.epochs[-1]))
            for tick in range(after + 1, min(trace.head.tick, after + PROGRESS_TICKS) + 1):
                progress.ticks.append(
                    Entered(trace.section(Stream.INPUTS, tick), trace.digests(tick))
                )
                if (size := size + len(progress.ticks[-1].packed_inputs)) > PROGRESS_BYTES:
                    break
        return Response(pack(progress), media_type="application/vnd.msgpack")

    return router


def _describe(branches: Branches, branch: int) -> dict[str, object]:
    with branches.timeline(branch) as timeline:
        trace = timeline.trace
        head, provenance = trace.head, trace.provenance
        return {
            "branch": branch,
            "trace": trace.path.name,
            "tick": head.tick,
            "digest": head.digest.hex(),
            "status": head.status,
            "note": head.note,
            "metrics": head.metrics,
            "config": provenance.config,
            "parent": provenance.parent,
        }
