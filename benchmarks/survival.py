"""How long the baselines live in strata, and whether the colony lasts.

Lifetimes are the metric `mean_lifetime` of the bundled configs, with only the mind changed. Name
`lifetimes` or `lasting` to run only that part.
"""

import statistics
import sys

from timing import print_table, traced

SEEDS = range(30)
STUDENT_95 = 2.045  # for 29 degrees of freedom
KINDS = ("random", "homeostatic", "morphology-seeking")
LONGEST_LIFE = 1000
LASTING_TICKS = 10_000
PROTOCOLS = {
    "`colony` as it stands": ("colony", None, {}),
    "`episode` as it stands": ("episode", None, {}),
}


def metrics(config: str, ticks: int | None, overrides: dict[str, object]) -> list[dict[str, float]]:
    return [traced(config, ticks, seed=seed, **overrides).metrics for seed in SEEDS]


def interval(lives: list[float]) -> tuple[float, str]:
    """The mean over the seeds, and its 95% interval."""
    mean = statistics.fmean(lives)
    half = STUDENT_95 * statistics.stdev(lives) / len(lives) ** 0.5
    return mean, f"{mean - half:.0f} to {mean + half:.0f}"


def lifetimes() -> None:
    def rows():
        for name, (config, ticks, overrides) in PROTOCOLS.items():
            means = {}
            for kind in KINDS:
                runs = metrics(config, ticks, overrides | {"agents.0.kind": kind})
                mean, spread = interval([run["mean_lifetime"] for run in runs])
                means[kind] = mean
                yield name, f"`{kind}`", f"{mean:.0f}", spread, f"{mean / means['random']:.1f}"

    print_table(["protocol", "mind", "mean lifetime", "95% interval", "times `random`"], rows())


def lasting() -> None:
    alive = [run["alive"] for run in metrics("colony", LASTING_TICKS, {})]
    row = (
        f"{sum(map(bool, alive))} of {len(alive)}",
        min(alive),
        statistics.median(alive),
        max(alive),
    )
    print_table(
        [f"seeds alive at tick {LASTING_TICKS:,}", "fewest bodies", "median", "most"], [row]
    )


if __name__ == "__main__":
    for part in (lifetimes, lasting):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
