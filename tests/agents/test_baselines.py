import statistics

import pytest

import tickwork

WORLD = {"kind": "strata", "regions": 2, "w": 8, "h": 8}
SCRIPTS = ["homeostatic", "morphology-seeking"]


@pytest.mark.parametrize("kind", ["random", *SCRIPTS])
def test_single_actors_intend_what_the_cohort_does(start, kind):
    world = WORLD | {"scramble": True}
    runs = [start(world, {"kind": kind, "count": 4, "cohort": on}) for on in (True, False)]
    for _ in range(300):
        for run in runs:
            run.step(1)
        assert runs[0].record.events().intents == runs[1].record.events().intents
    assert runs[0].metrics == runs[1].metrics
    assert runs[0].metrics["deaths" if kind == "random" else "births"]


@pytest.mark.parametrize("scramble", [False, True])
def test_the_scripts_live_twice_as_long_as_random(start, scramble):
    def lifetime(kind, seed):
        run = start(WORLD | {"scramble": scramble}, (kind, 16), seed=seed)
        run.step(250)
        return run.metrics["mean_lifetime"]

    mean = {k: statistics.fmean(lifetime(k, s) for s in range(3)) for k in ["random", *SCRIPTS]}
    assert 60 < mean["random"] < 120
    assert min(mean[kind] for kind in SCRIPTS) > 2 * mean["random"]


def test_the_episode_grows_every_organ_builds_and_opens_a_border(folder):
    with tickwork.start("episode") as run:
        run.step(250)
        assert len(run.world.describe(0)["organs"]) == 8
        assert run.world.land.ground[:, 2].any()
        assert run.metrics["regions"] > 2


def test_a_script_says_so_when_its_world_gives_no_legend(start):
    with pytest.raises(tickwork.RunFailed, match="needs its legend"):
        start(tickwork.World, ("homeostatic", 1))
