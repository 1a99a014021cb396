"""The viewer in headless Chromium with no GPU: how long a scrub takes, and the map's frame rate.

These are times on the clock, from the request to the painted frame, so run it on a quiet machine.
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

from playwright.sync_api import Browser, sync_playwright
from timing import EXAMPLES, print_table

import tickwork

COLD_SCRUBS, SCRUBS = 5, 20
PLAY_SECONDS = 3
CROWD = {"agents.0.count": 10_000, "world.regions": 130, "world.w": 25, "world.h": 25}
CASES = {
    "colony": ("colony", 1000, {}),
    "village": ("village", 400, {}),
    "crowd": ("colony", 250, CROWD | {"agents.0.kind": "homeostatic"}),
    "thinking-crowd": ("colony", 60, CROWD),
    "long": (EXAMPLES / "commons/commons.toml", 50_000, {}),
}
HEADER = [
    *("trace", "opens in", "first scrubs: median, worst ms", "buffered after"),
    *("later scrubs: median, worst ms", "frames/s in play", "ticks/s shown, of 10"),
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
  const [times, ticks] = [[], new Set()];
  document.getElementById("play").click();
  do {
    times.push(await new Promise(requestAnimationFrame));
    ticks.add(document.body.dataset.tick);
  } while (times.at(-1) - times[0] < 1000 * seconds);
  return [times.slice(1).map((time, at) => time - times[at]), ticks.size - 1];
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


def measure(browser: Browser, folder: Path, name: str) -> list[object]:
    config, ticks, settings = CASES[name]
    trace = folder / f"{name}.trace"
    last = tickwork.run(config, ticks=ticks, set=settings, out=trace).tick
    with viewed(trace, EXAMPLES / "commons") as link:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        began = time.monotonic()
        page.goto(f"{link}&tick=1")
        page.locator("body[data-tick] .chart").first.wait_for()
        page.get_by_text("Reading the trace").wait_for(state="hidden")
        opening = time.monotonic() - began
        agents = page.locator("#legend").inner_text().split()[0]
        spots = random.Random(0).sample(range(2, last), COLD_SCRUBS + SCRUBS)
        cold = [page.evaluate(SCRUB, tick) for tick in spots[:COLD_SCRUBS]]
        page.locator("#timeline[aria-busy=false]").wait_for(timeout=0)
        buffering = time.monotonic() - began
        scrubs = [page.evaluate(SCRUB, tick) for tick in spots[COLD_SCRUBS:]]
        page.evaluate(SCRUB, 1)
        gaps, shown = page.evaluate(PLAY, PLAY_SECONDS)
        page.close()
    return [
        f"{name}: {agents} agents at first, {last:,} ticks",
        f"{opening:.1f} s",
        f"{statistics.median(cold):.0f}, {max(cold):.0f}",
        f"{buffering:.1f} s",
        f"{statistics.median(scrubs):.0f}, {max(scrubs):.0f}",
        f"{1000 / statistics.mean(gaps):.0f}",
        f"{shown / PLAY_SECONDS:.1f}",
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        print_table(
            HEADER,
            (measure(browser, Path(folder), name) for name in sys.argv[1:] or CASES),
        )
