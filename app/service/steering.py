"""The routes of a live colony."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import msgspec
import prometheus_client as prometheus
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from .branches import harmless
from .driver import MAX_RATE, Busy, Driver
from .health import Health
from .reading import Body, Tick, json_response
from .stream import Stream

WAIT_SECONDS = 120
MAX_STEP_TICKS = 100_000


class StepRequest(Body):
    ticks: int = Field(1, ge=1, le=MAX_STEP_TICKS)


class SpeedRequest(Body):
    rate: float | None = Field(gt=0, le=MAX_RATE, description="Ticks a second; null is flat out")


class ActionRequest(Body):
    action: dict[str, Any] = Field(description="Its fields, and its class's name under `$`")
    to: int | None = Field(None, description="The agent, if it is a message and not an input")
    key: str | None = Field(None, min_length=1, max_length=128, description="A retry applies once")


class RewindRequest(Body):
    tick: Tick
    set: dict[str, Any] = {}


def routes(driver: Driver, health: Health, stream: Stream) -> APIRouter:
    router = APIRouter()

    async def done(work: Callable[[], object]) -> Response:
        """Run `work` between ticks. If it gives a future, wait for that too."""
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                result = await asyncio.wrap_future(driver.request(work))
                return json_response(
                    await asyncio.wrap_future(result) if isinstance(result, Future) else result
                )
        except TimeoutError:
            raise Busy(
                f"not done after {WAIT_SECONDS} s; an action can be retried with its key"
            ) from None

    @router.get("/api/status")
    async def status() -> Response:
        """The last tick, its digest and metrics, the pace, and the trace's size and growth."""
        disk = {"bytes": health.trace_bytes(), "bytes_per_day": health.growth()}
        return json_response(msgspec.structs.asdict(driver.status()) | disk)

    @router.post("/api/pause")
    async def pause() -> Response:
        return await done(lambda: driver.pause(True))

    @router.post("/api/resume")
    async def resume() -> Response:
        return await done(lambda: driver.pause(False))

    @router.post("/api/step")
    async def step(request: StepRequest | None = None) -> Response:
        """Run some ticks at once, and pause."""
        return await done(lambda: driver.step(request.ticks if request else 1))

    @router.post("/api/speed")
    async def speed(request: SpeedRequest) -> Response:
        return await done(lambda: driver.set_rate(request.rate))

    @router.post("/api/actions")
    async def act(request: ActionRequest) -> Response:
        """A player's action. The reply comes once a tick has admitted it and it is on disk."""
        return await done(
            lambda: driver.desk.accept(driver.run, request.action, request.to, request.key)
        )

    @router.post("/api/rewind")
    async def rewind(request: RewindRequest) -> Response:
        """Go back to a tick, and on from there in a new trace. The old one keeps its future."""
        return await done(lambda: driver.rewind(request.tick, harmless(request.set)))

    @router.get("/api/stream")
    async def events() -> Response:
        """Server-sent events, each with the status and a frame. A slow reader misses some."""
        return StreamingResponse(stream.open(), media_type="text/event-stream")

    @router.get("/healthz")
    async def healthz() -> Response:
        """503 while a tick is stalled. It needs no token."""
        return Response("stalled\n", 503) if health.stalled() else Response("ok\n")

    @router.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus. It needs no token, and says nothing of the colony's own metrics."""
        return Response(
            prometheus.generate_latest(health.registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    return router
