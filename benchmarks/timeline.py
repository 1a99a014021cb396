"""How fast a long trace is verified, shown, explained, forked and compared.

With an argument, the long trace is kept in that folder, and made only if it is not there.
"""

import contextlib
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tickwork as tw

TICKS = 1_000_000
RUNNERS = 4
COMMONS = Path(__file__).parent.parent / "examples/commons"


class Baton(tw.Message):
    laps: int


class Runner(tw.Agent):
    """Holds the baton for a while and passes it on, so that `why` has a long way to look back."""

    laps: int = 0

    async def step(self, ctx: tw.Context) -> None:
        if ctx.mail:
            self.laps = ctx.mail[0].message.laps + 1
            ctx.sleep(20 + ctx.rng.below(200))
            return
        if ctx.tick > 1 or ctx.id == 0:
            ctx.send((ctx.id + 1) % RUNNERS, Baton(self.laps))
        ctx.sleep()


def seconds(call: Callable[..., object], *args: object, **options: object) -> float:
    began = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - began


def main() -> None:
    tw.run("commons.toml", ticks=1)  # start-up is not counted
    print("| trace | run | verify | ratio |\n|---|---|---|---|")
    for goats, ticks in [(1, 10_000), (20, 3000), (10_000, 50)]:
        Path("short").unlink(missing_ok=True)
        keys = {"agents.0.count": goats}
        run = seconds(tw.run, "commons.toml", out="short", ticks=ticks, set=keys)
        verify = seconds(tw.verify, "short")
        label = f"commons, a herd of {goats:,}, {ticks:,} ticks"
        print(f"| {label} | {run:.2f} s | {verify:.3f} s | {run / verify:.0f} |")

    if not Path("long").exists():
        relay = {"world": {"kind": tw.World}, "agents": [{"kind": Runner, "count": RUNNERS}]}
        tw.run(relay, out="long", ticks=TICKS)
    Path("fork").unlink(missing_ok=True)
    at = TICKS - 20_000
    forked = seconds(tw.fork, "long", at=at, out="fork", ticks=at + 2000, set=["seed=1"])
    ticks = [TICKS * n // 11 for n in range(1, 12)]
    print(f"\n| a relay of {TICKS:,} ticks | median | worst |\n|---|---|---|")
    for label, times in {
        "show": [seconds(tw.show, "long", tick) for tick in ticks],
        "show --agent": [seconds(tw.show, "long", tick, 0) for tick in ticks],
        "why": [seconds(tw.why, "long", tick, 0) for tick in ticks],
        "diff": [seconds(tw.diff, "long", "fork") for _ in ticks],
        "verify (once)": [seconds(tw.verify, "long")],
        f"fork at {at:,}, and 2,000 ticks more (once)": [forked],
    }.items():
        print(f"| {label} | {statistics.median(times):.3f} s | {max(times):.3f} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = sys.argv[1] if len(sys.argv) > 1 else scratch
        shutil.copytree(COMMONS, folder, dirs_exist_ok=True)
        with contextlib.chdir(folder):
            main()
