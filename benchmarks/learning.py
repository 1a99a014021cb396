"""How long the mind active-inference lives in strata, beside the baselines and without learning.

Founders are followed to their deaths with breeding off, so all is learned within one life. The
land is a smaller piece of `colony`'s, with as many cells to a founder.
"""

from survival import LONGEST_LIFE, interval, metrics
from timing import print_table

LAND = {"systems.breed": False, "world.regions": 1, "world.w": 16, "world.h": 16}
FOUNDERS = 32
MINDS = {
    "`random`": {"agents.0.kind": "random"},
    "`active-inference`, `learning = false`": {"agents.0.learning": False},
    "`active-inference`": {},
    "`active-inference`, scrambled channels": {"world.scramble": True},
    "`homeostatic`, with the legend": {"agents.0.kind": "homeostatic"},
}


def rows():
    means = []
    for name, overrides in MINDS.items():
        runs = metrics("colony", LONGEST_LIFE, LAND | {"agents.0.count": FOUNDERS} | overrides)
        mean, spread = interval([run["mean_lifetime"] for run in runs])
        means.append(mean)
        yield name, f"{mean:.0f}", spread, f"{mean / means[0]:.1f}"


if __name__ == "__main__":
    print_table(["mind", "mean lifetime", "95% interval", "times `random`"], rows())
