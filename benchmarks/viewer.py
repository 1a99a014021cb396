"""The viewer in headless Chromium with no GPU: how long a scrub takes, and the map's frame rate.

Times on the clock run from the request to the painted frame, and need a quiet machine.
Give the names of some cases to run only those.
"""

import contextlib
import queue
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page, sync_playwright
from timing import EXAMPLES, print_table

import tickwork

COLD_SCRUBS, SCRUBS = 4, 10
PLAY_SECONDS = 3
CROWD = {"agents.0.count": 10_000, "world.regions": 130, "world.w": 25, "world.h": 25}
CASES = {
    "colony": ("colony", 1000, {}),
    "village": ("village", 400, {}),
    "crowd": ("colony", 100, CROWD | {"agents.0.kind": "homeostatic"}),
    "thinking-crowd": ("colony", 60, CROWD),
    "long": (EXAMPLES / "commons/commons.toml", 50_000, {}),
}
HEADER = [
    *("trace", "first scrubs, ms", "their CPU, ms", "buffered after", "later scrubs, ms"),
    *("their CPU, ms", "frames/s in play", "CPU a frame, ms"),
]
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]

# Two frames after the page says that it shows the tick, that tick is on the screen.
SCRUB = """async (tick) => {
  const frame = () => new Promise(requestAnimationFrame);
  const began = performance.now();
  const input = document.getElementById("tick");
  input.value = tick;
  input.dispatchEvent(new Event("change"));
  while (document.body.dataset.tick !== String(tick)) await frame();
  await frame();
  return performance.now() - began;
}"""
PLAY = """async (seconds) => {
  document.getElementById("play").click();
  const due = performance.now() + 1000 * seconds;
  let frames = 1;
  while ((await new Promise(requestAnimationFrame)) < due) frames++;
  return frames;
}"""


@contextlib.contextmanager
def viewed(trace: Path, code: Path) -> Iterator[str]:
    links: queue.Queue[str] = queue.Queue()
    stop = threading.Event()
    options = {"ready": links.put, "stop": stop, "code": code}
    threading.Thread(target=tickwork.view, args=(trace,), kwargs=options).start()
    try:
        yield links.get(timeout=60)
    finally:
        stop.set()


def cpu_ms() -> float:
    """Of the server and the browser together."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return 1000 * total


def scrub(page: Page, ticks: list[int]) -> list[str]:
    """The median and the worst time on the clock, and the mean CPU time."""
    before = cpu_ms()
    times = [page.evaluate(SCRUB, tick) for tick in ticks]
    cpu = (cpu_ms() - before) / len(ticks)
    return [f"{statistics.median(times):.0f}, worst {max(times):.0f}", f"{cpu:.0f}"]


def measure(browser: Browser, folder: Path, name: str) -> list[object]:
    config, ticks, settings = CASES[name]
    trace = folder / f"{name}.trace"
    last = tickwork.run(config, ticks=ticks, set=settings, out=trace).tick
    spots = random.Random(0).sample(range(2, last), COLD_SCRUBS + SCRUBS)
    with viewed(trace, EXAMPLES / "commons") as link:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        began = time.monotonic()
        page.goto(f"{link}&tick=1")
        page.locator("body[data-tick] .chart").first.wait_for()
        agents = page.locator("#legend").inner_text().split()[0]
        cold = scrub(page, spots[:COLD_SCRUBS])
        page.locator("#timeline[aria-busy=false]").wait_for(timeout=0)
        buffering = f"{time.monotonic() - began:.1f} s"
        warm = scrub(page, spots[COLD_SCRUBS:])
        page.evaluate(SCRUB, 1)
        before = cpu_ms()
        frames = page.evaluate(PLAY, PLAY_SECONDS)
        play = f"{frames / PLAY_SECONDS:.0f}", f"{(cpu_ms() - before) / frames:.0f}"
        page.close()
    return [f"{name}: {agents} agents at first, {last:,} ticks", *cold, buffering, *warm, *play]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        print_table(
            HEADER,
            (measure(browser, Path(folder), name) for name in sys.argv[1:] or CASES),
        )
