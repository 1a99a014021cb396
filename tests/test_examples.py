from pathlib import Path

import pytest

import tickwork

EXAMPLES = Path(__file__).parent.parent / "examples"
# One that needs a language model is tested with the oracle, against a stand-in server.
CONFIGS = [path for path in sorted(EXAMPLES.glob("*/*.toml")) if "[oracle]" not in path.read_text()]
TWINS = {"boltzmann": "people", "schelling": "households", "wolf_sheep": "herds", "boids": "flock"}


@pytest.fixture
def run(tmp_path):
    def run(model, name=None, ticks=None, **overrides):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.trace"
        config = EXAMPLES / model / f"{name or model}.toml"
        with tickwork.start(config, ticks=ticks, set=overrides, out=out) as live:
            live.step(live.target)
        return live

    return run


def records(live):
    with tickwork.Trace(live.path) as trace:
        return list(trace.records(1))


def series(live, metric):
    return [m[metric] for record in records(live) if metric in (m := record.measures().metrics)]


def table(live, name):
    return [row for record in records(live) for row in record.measures().tables.get(name, [])]


def agents(live):
    return {id: slot.agent for id, slot in live.colony.census.actors.slots.items()}


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_example_runs_replays_and_survives_any_restore(config, run, prove, monkeypatch):
    monkeypatch.chdir(config.parent)
    live = run(config.parent.name, config.stem, ticks=12)
    assert tickwork.replay(live.path).digest == tickwork.info(live.path).digest
    prove(live.path)


@pytest.mark.parametrize(
    ("model", "overrides"),
    [
        *((model, {}) for model in TWINS),
        ("schelling", {"agents.0.homophily": 1, "agents.0.radius": 2, "agents.0.count": 1590}),
        ("wolf_sheep", {"agents.0.count": 600, "agents.1.count": 900}),  # some sheep are trapped
        ("boids", {"agents.0.vision": 40}),
    ],
)
def test_a_cohort_does_just_what_the_async_agents_do(model, overrides, run):
    actors, cohort = (records(run(model, name, 16, **overrides)) for name in (model, TWINS[model]))
    assert actors[0].events().intents
    for one, other in zip(actors, cohort, strict=True):
        assert one.events() == other.events()
        assert one.measures() == other.measures()


@pytest.mark.parametrize("name", ["people", "in_turn"])
def test_coins_are_conserved_and_end_up_as_unequal_as_in_mesa(name, run):
    live = run("boltzmann", name)
    wealth = live.colony.world.wealth
    assert (wealth.sum(), wealth.min()) == (100, 0)
    gini = abs(wealth[:, None] - wealth).sum() / (2 * 100 * 100)
    assert series(live, "gini")[-1] == pytest.approx(gini)
    assert sum(series(live, "gini")) / 100 == pytest.approx(0.64, abs=0.04)


def test_mild_tastes_segregate_a_town(run):
    live = run("schelling", "households", 40)
    homes, group = live.colony.world.homes, live.colony.world.group
    rows, others = homes.neighbour_pairs(homes.ids)
    assert (group.get(homes.ids[rows]) == group.get(others)).mean() > 0.8
    assert homes.counts().max() == 1
    assert series(live, "happy")[0] < 750 < 990 < series(live, "happy")[-1]


def test_the_land_holds_just_the_living(run):
    live = run("wolf_sheep", ticks=60)
    land, living = live.colony.world, agents(live)
    for grid, kind in [(land.sheep, "Sheep"), (land.wolves, "Wolf")]:
        assert grid.ids.tolist() == [id for id, a in living.items() if type(a).__name__ == kind]
    assert land.energy.ids.tolist() == list(living)
    assert land.energy.get(land.energy.ids).min() >= 0
    deaths = {d.reason for record in records(live) for d in record.events().deaths}
    assert deaths == {"eaten", "starved"}


def test_boids_come_to_fly_together(run):
    alignment = series(run("boids", "flock", 300, **{"agents.0.vision": 20}), "alignment")
    assert alignment[0] < 0.15 < 0.3 < alignment[-1]  # chance alone gives about 0.06


def test_each_case_has_one_source_who_was_an_ill_contact(run):
    live = run("epidemic")
    town, cases = live.colony.world, table(live, "cases")
    assert len(cases) == len({case["person"] for case in cases}) == len(town.caught) - 3 > 100
    for case in cases:
        assert town.contacts.linked(case["by"], case["person"])
        assert town.caught[case["by"]] < town.caught[case["person"]]
    assert town.recovered == len(town.caught)
    assert not any(person.ill for person in agents(live).values())
    assert any("claimed by another" in b.reasons for r in records(live) for b in r.events().intents)


def test_both_sides_of_every_trade_settle_and_most_of_the_surplus_is_won(run):
    live = run("auction")
    traders, trades = agents(live), table(live, "trades")
    for id, trader in traders.items():
        own = [trade["price"] for trade in trades if id in (trade["buyer"], trade["seller"])]
        assert (trader.units, trader.cash) == (3 - len(own), -trader.side * sum(own))
        assert trader.units >= 0 <= trader.profit
    values = sorted((t.worth for t in traders.values() if t.side == 1), reverse=True)
    costs = sorted(t.worth for t in traders.values() if t.side == -1)
    surplus = 3 * sum(max(value - cost, 0) for value, cost in zip(values, costs, strict=True))
    assert 0.85 < sum(trader.profit for trader in traders.values()) / surplus <= 1
