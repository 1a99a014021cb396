"""The field's four standard models, beside the examples that Mesa ships.

Set-up is left out on both sides: Mesa's constructor, and our tick 0. The steps are timed, with
Mesa's data collection on, and with our trace written and closed. Each figure is the best of three
seeds, with the sides taking turns. Name some models to run just those.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import mesa
from mesa.examples.advanced.wolf_sheep.model import WolfSheep, WolfSheepScenario
from mesa.examples.basic.boid_flockers.model import BoidFlockers, BoidsScenario
from mesa.examples.basic.boltzmann_wealth_model.model import BoltzmannScenario, BoltzmannWealth
from mesa.examples.basic.schelling.model import Schelling, SchellingScenario
from timing import EXAMPLES, cpu_seconds, print_table

import tickwork

SEEDS = range(3)


class Case(NamedTuple):
    """One setting of a model, in the terms of each side."""

    title: str
    steps: int
    model: type
    scenario: type
    theirs: dict
    folder: str
    cohort: str  # the name of its config; that of the async agents is named for the folder
    ours: dict

    @property
    def ticks(self):
        """Our sheep and wolves take a tick each. Only an animal's own turn counts as its step."""
        return self.steps * (2 if self.model is WolfSheep else 1)

    def in_mesa(self, seed):
        return self.model(scenario=self.scenario(rng=seed, **self.theirs))

    def in_tickwork(self, name, seed, folder):
        config = EXAMPLES / self.folder / f"{name}.toml"
        out = Path(folder) / "run.trace"
        return tickwork.start(config, seed=seed, ticks=self.ticks, set=self.ours, out=out)


def boltzmann(count, side, steps):
    return Case(
        f"Boltzmann, {count:,} on {side}²",
        steps,
        BoltzmannWealth,
        BoltzmannScenario,
        {"n": count, "width": side, "height": side},
        "boltzmann",
        "people",
        {"agents.0.count": count, "world.town.width": side, "world.town.height": side},
    )


def schelling(side, density, homophily, radius, steps):
    tastes = {"homophily": homophily, "radius": radius}
    return Case(
        f"Schelling, {side}², density {density}, homophily {homophily}, radius {radius}",
        steps,
        Schelling,
        SchellingScenario,
        {"width": side, "height": side, "density": density, **tastes},
        "schelling",
        "households",
        {"world.homes.width": side, "world.homes.height": side}
        | {"agents.0.count": round(density * side * side)}
        | {f"agents.0.{name}": value for name, value in tastes.items()},
    )


def wolf_sheep(side, sheep, wolves, fertility, regrowth, steps):
    return Case(
        f"Wolf-sheep, {side}², {sheep:,} sheep, {wolves} wolves",
        steps,
        WolfSheep,
        WolfSheepScenario,
        {"width": side, "height": side, "grass_regrowth_time": regrowth}
        | {"initial_sheep": sheep, "sheep_reproduce": fertility[0]}
        | {"initial_wolves": wolves, "wolf_reproduce": fertility[1]},
        "wolf_sheep",
        "herds",
        {"world.width": side, "world.height": side, "world.regrowth": regrowth}
        | {"agents.0.count": sheep, "agents.0.fertility": fertility[0]}
        | {"agents.1.count": wolves, "agents.1.fertility": fertility[1]},
    )


def boids(count, side, vision, steps):
    return Case(
        f"Boids, {count} on {side}², vision {vision}",
        steps,
        BoidFlockers,
        BoidsScenario,
        {"population_size": count, "width": side, "height": side, "vision": vision},
        "boids",
        "flock",
        {"world.sky.width": side, "world.sky.height": side}
        | {"agents.0.count": count, "agents.0.vision": vision},
    )


LARGE = [
    boltzmann(10_000, 100, steps=30),
    schelling(100, 0.8, 1, 2, steps=30),
    wolf_sheep(100, 1000, 500, (0.4, 0.2), 10, steps=50),
    boids(400, 150, 15, steps=100),
]
SMALL = [
    boltzmann(100, 10, steps=100),
    schelling(40, 0.625, 0.4, 1, steps=20),  # by then nearly everyone has stopped moving
    wolf_sheep(25, 60, 40, (0.2, 0.1), 20, steps=100),
    boids(200, 100, 5, steps=100),
]


def chosen(cases):
    return [case for case in cases if case.folder in sys.argv[1:] or not sys.argv[1:]]


def time_mesa(case, seed):
    model = case.in_mesa(seed)
    seconds = cpu_seconds(lambda: [model.step() for _ in range(case.steps)])
    if case.model is not WolfSheep:
        return seconds, len(model.agents) * case.steps
    counts = model.datacollector.model_vars  # grass patches are agents there, but take no step
    return seconds, sum(counts["Sheep"][:-1]) + sum(counts["Wolves"][:-1])


def time_tickwork(case, seed, name):
    with tempfile.TemporaryDirectory() as folder:
        run = case.in_tickwork(name, seed, folder)
        seconds = cpu_seconds(lambda: (run.step(case.ticks), run.close()))
        founders = sum(count for key, count in case.ours.items() if key.endswith(".count"))
        if case.model is not WolfSheep:
            return seconds, founders * case.steps
        counts = metrics_of(run.path)[:-1]
        return seconds, founders + sum(tick["sheep"] + tick["wolves"] for tick in counts)


def metrics_of(path):
    """Those of each tick from 1 that has any."""
    with tickwork.Trace(path) as trace:
        return [found for record in trace.records(1) if (found := record.measures().metrics)]


def row(case):
    for name in (case.folder, case.cohort):  # load the kernels
        time_tickwork(case._replace(steps=2), 0, name)
    rounds = [
        (
            time_mesa(case, s),
            time_tickwork(case, s, case.folder),
            time_tickwork(case, s, case.cohort),
        )
        for s in SEEDS
    ]
    theirs, actors, cohort = (
        min(seconds / steps * 1e6 for seconds, steps in side) for side in zip(*rounds, strict=True)
    )
    return (
        case.title,
        case.steps,
        f"{theirs:.1f}",
        f"{actors:.2f} ({theirs / actors:.1f}×)",  # noqa: RUF001
        f"{cohort:.2f} ({theirs / cohort:.1f}×)",  # noqa: RUF001
    )


if __name__ == "__main__":
    header = ["µs per agent-step", "steps", f"Mesa {mesa.__version__}", "async agents", "cohort"]
    print_table(header, map(row, chosen(LARGE + SMALL)))
