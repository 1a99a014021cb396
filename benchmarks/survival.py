"""How long the baselines live in strata, and whether the colony lasts.

Lifetimes are those of founders, each followed to its death, with breeding off: nobody is cut short
by the end of the run, and no newborn dilutes the mean. The metric `mean_lifetime` of the bundled
configs, as they stand, is given beside them. Name `lifetimes` or `lasting` to run only that part.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import tickwork

SEEDS = range(30)
STUDENT_95 = 2.045  # for 29 degrees of freedom
KINDS = ("random", "homeostatic", "morphology-seeking")
LONGEST_LIFE = 1000
LASTING_TICKS = 10_000
PROTOCOLS = {
    "`colony`, founders to their deaths": ("colony", LONGEST_LIFE, {"systems.breed": False}),
    "`colony` as it stands": ("colony", None, {}),
    "`episode` as it stands": ("episode", None, {}),
}


def metrics(config: str, ticks: int | None, overrides: dict[str, object]) -> list[dict[str, float]]:
    each = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "run.trace")
            each.append(
                tickwork.run(config, seed=seed, ticks=ticks, set=overrides, out=out).metrics
            )
    return each


def lifetimes() -> None:
    print("| protocol | mind | mean lifetime, ticks | 95% interval | times `random` |")
    print("|---|---|---|---|---|")
    for name, (config, ticks, overrides) in PROTOCOLS.items():
        means = {}
        for kind in KINDS:
            runs = metrics(config, ticks, overrides | {"agents.0.kind": kind})
            lives = [run["mean_lifetime"] for run in runs]
            mean = means[kind] = statistics.fmean(lives)
            half = STUDENT_95 * statistics.stdev(lives) / len(lives) ** 0.5
            interval = f"{mean - half:.0f} to {mean + half:.0f}"
            print(f"| {name} | `{kind}` | {mean:.0f} | {interval} | {mean / means['random']:.1f} |")


def lasting() -> None:
    alive = [run["alive"] for run in metrics("colony", LASTING_TICKS, {})]
    print(f"| seeds alive at tick {LASTING_TICKS:,} | fewest bodies | median | most |")
    print("|---|---|---|---|")
    count = f"{sum(map(bool, alive))} of {len(alive)}"
    print(f"| {count} | {min(alive)} | {statistics.median(alive):.0f} | {max(alive)} |")


if __name__ == "__main__":
    for part in (lifetimes, lasting):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
