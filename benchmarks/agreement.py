"""Do the four standard models come out as in Mesa, which applies actions one at a time?

A measure is averaged over a run, and given as the mean and standard deviation between seeds. The
difference has its 95% interval (Welch's). Name some models to run just those.
"""

import tempfile

import mesa
import numpy as np
from mesa.examples.basic.boid_flockers.model import BoidFlockers
from mesa_models import LARGE, SMALL, chosen, metrics_of
from scipy import stats
from timing import print_table

HAPPY = "happy in 1,000"
SEEN = "neighbours at the end"


def step_together(model):
    """Mesa's own boids, but each steers by where the others were before anyone moved."""
    moves = []
    for boid in model.agents:
        before = boid.position.copy(), boid.direction.copy()
        boid.step()
        moves.append((boid, boid.position.copy(), boid.direction.copy()))
        boid.position, boid.direction = before
    for boid, position, direction in moves:
        boid.position, boid.direction = position, direction


def in_mesa(case, seed, step=BoidFlockers.step):
    """The same metrics as ours, for each step."""
    model = case.in_mesa(seed)
    if case.folder == "boids":
        alignment = []
        for _ in range(case.steps):
            step(model)
            alignment.append(np.hypot(*np.mean([boid.direction for boid in model.agents], axis=0)))
        seen = [len(boid.get_neighbors_in_radius(boid.vision)[0]) for boid in model.agents]
        return {"alignment": alignment, SEEN: seen}
    for _ in range(case.steps):
        model.step()
    series = {name.lower(): values for name, values in model.datacollector.model_vars.items()}
    if case.folder == "schelling":  # ours counts the happy before a tick's moves, and Mesa after
        return {HAPPY: 1000 * np.divide(series["happy"], series["population"])[:-1]}
    return {name: values[1:] for name, values in series.items()}


def in_tickwork(case, name, seed):
    with tempfile.TemporaryDirectory() as folder:
        with case.in_tickwork(name, seed, folder) as run:
            run.step(case.ticks)
        ticks = metrics_of(run.path)
    series = {name: [tick[name] for tick in ticks] for name in ticks[0]}
    if case.folder == "schelling":
        return {HAPPY: 1000 * np.divide(series["happy"], case.ours["agents.0.count"])}
    if case.folder == "boids":
        sky = run.colony.world.sky
        series[SEEN] = [len(sky.near(id, case.theirs["vision"])) for id in sky.ids.tolist()]
    return series


def rows(case, seeds):
    """Ours is the cohort, which the tests hold to the same events as the async agents."""
    theirs = [in_mesa(case, seed) for seed in range(seeds)]
    ours = [in_tickwork(case, case.cohort, seed) for seed in range(seeds)]
    versions = {case.title: (theirs, ours)}
    if case.folder == "boltzmann":
        in_turn = [in_tickwork(case, "in_turn", seed) for seed in range(seeds)]
        versions["the same, with our gifts settled one at a time"] = theirs, in_turn
    if case.folder == "boids":
        together = [in_mesa(case, seed, step_together) for seed in range(seeds)]
        versions["the same, with Mesa's boids moved together"] = together, ours
    for title, sides in versions.items():
        for metric in theirs[0]:
            means = (np.array([np.mean(run[metric]) for run in runs]) for runs in sides)
            yield title, metric, seeds, *compare(*means)


def compare(theirs, ours):
    low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    low, high, middle = (100 * x / theirs.mean() for x in (low, high, (low + high) / 2))
    places = 3 if theirs.mean() < 1 else 1 if theirs.mean() < 100 else 0
    spreads = [f"{x.mean():,.{places}f} ± {x.std(ddof=1):.{places}f}" for x in (theirs, ours)]
    return *spreads, f"{middle:+.1f}% ({low:+.1f} to {high:+.1f})"


if __name__ == "__main__":
    cases = [(case, 40) for case in chosen(SMALL)]
    # In the large Schelling hardly anyone is happy, so it takes more seeds to see a difference.
    cases += [(case, 60 if case.folder == "schelling" else 10) for case in chosen(LARGE)]
    header = ["model", "measure", "seeds", f"Mesa {mesa.__version__}", "Tickwork", "difference"]
    print_table(header, (row for case in cases for row in rows(*case)))
