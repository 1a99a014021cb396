import numpy as np
import pytest

import tickwork
from tickwork.runtime.channels import Act, Endowment, Ports, reveal
from tickwork.traces.encoding import column_array
from tickwork.world.strata import actions, bodies, genome, land
from tickwork.world.strata.world import MAX_OPENED

SMALL = {"kind": "strata", "regions": 1, "w": 8, "h": 8}


class Puppet(tickwork.Agent):
    """Does what the test writes into `todo`, and keeps all that it is shown."""

    todo: list[int] = []
    gift: Endowment | None = None
    ports: Ports | None = None
    seen: list[float] = []
    reasons: list[str | None] = []
    winners: list[int | None] = []

    def setup(self, ctx):
        self.gift, self.ports = ctx.observation, ctx.view

    async def step(self, ctx):
        self.seen = ctx.observation.tolist()
        self.reasons = [outcome.reason for outcome in ctx.outcomes]
        self.winners = [outcome.winner for outcome in ctx.outcomes]
        for number in self.todo:
            ctx.intend(Act(number))
        self.todo = []


class Stage:
    """Puppets in cell 0, facing north, with nothing moving but what `on` names."""

    def __init__(self, start, count=1, on=(), seed=0, **world):
        systems = {name: name in on for name in ("flow", "settle", "metabolise", "breed", "grow")}
        self.run = start(SMALL | world, (Puppet, count), systems=systems, seed=seed)
        self.world = self.run.colony.world
        self.legend = self.world.wiring.legend()
        self.marks, self.vitals = self.world.bodies.marks, self.world.bodies.vitals
        self.marks[:, [bodies.CELL, bodies.FACING]] = 0
        self.world.land.fields[:] = [[0], [0], [0.5], [0]]

    def do(self, *names, who=(0,)):
        """Act, and give the reason for each refusal."""
        for id in who:
            numbers = [self.legend.actions.index(n) if isinstance(n, str) else n for n in names]
            self.run.colony.census.state_of(id).todo = numbers
        self.run.step(2)
        return [reason for id in who for reason in self.run.agent(id).reasons]

    def feels(self, name):
        self.run.step(1)
        return self.run.agent(0).seen[self.legend.channels.index(name)]

    def give(self, *organs):
        self.marks[:, bodies.ORGAN_SET] = sum(genome.BITS[name] for name in organs)

    def cause_of_death(self):
        for _ in range(400):
            self.run.step(1)
            for deaths in self.run.record.events().deaths:
                return deaths.reason
        return None


@pytest.fixture
def stage(start):
    return lambda *args, **keys: Stage(start, *args, **keys)


def test_a_mind_is_told_only_numbers(stage):
    s = stage()
    s.run.step(1)
    puppet = s.run.agent(0)
    assert puppet.ports == Ports(24, 10)
    assert puppet.gift.legend is None
    assert list(puppet.gift.signals) == sorted(map(s.legend.channels.index, bodies.VITALS))
    assert len(puppet.seen) == 24


def test_the_channel_map_follows_the_seed_alone(stage):
    legend = stage(seed=1).legend
    assert stage(3, seed=1, regions=2, w=5).legend == legend
    assert stage(seed=1, scramble=True).legend.channels == legend.channels
    assert stage(seed=2).legend.channels != legend.channels


def test_scramble_disguises_values_and_preferences_and_the_legend_undoes_it(stage):
    plain, scrambled = stage(), stage(scramble=True)
    for s in (plain, scrambled):
        s.run.step(1)
    a, b, key = plain.run.agent(0), scrambled.run.agent(0), scrambled.legend
    assert a.seen != b.seen and 0 <= min(b.seen) <= max(b.seen) <= 1
    assert list(map(reveal, b.seen, key.warps, key.flipped)) == pytest.approx(a.seen)
    for number, shown, true in zip(b.gift.signals, b.gift.preferred, a.gift.preferred, strict=True):
        assert reveal(shown, key.warps[number], key.flipped[number]) == pytest.approx(true)


@pytest.mark.parametrize(
    ("action", "field", "signal", "reason"),
    [
        ("eat", land.NUTRIENT, "energy", "nothing to eat"),
        ("drink", land.WATER, "water", "nothing to drink"),
    ],
)
def test_a_meal_shows_at_once_and_runs_out(stage, action, field, signal, reason):
    s = stage()
    s.world.land.fields[field, 0] = 0.3
    before = s.feels(signal)
    assert s.do(action) == [None]
    assert (fed := s.feels(signal)) > before + 0.2
    assert s.do(action) == [reason]
    assert s.feels(signal) < fed


def test_rivals_for_a_cells_food_learn_who_won(stage):
    s = stage(3)
    s.world.land.fields[land.NUTRIENT, 0] = 1
    reasons = s.do("eat", who=range(3))
    winner = reasons.index(None)
    assert [s.run.agent(id).winners for id in range(3) if id != winner] == [[winner]] * 2
    assert (s.vitals[:, bodies.ENERGY] > 0.9).tolist() == [id == winner for id in range(3)]


def test_bad_actions_are_refused_by_name(stage):
    s = stage()
    assert s.do(-1, 10, "left", "left") == [*["no such action"] * 2, None, "one action a tick"]
    assert s.do("forward") == ["the border is closed"]
    assert s.do("dig") == ["lacks the organ"]


def test_poison_reads_as_food_and_only_a_nose_tells(stage):
    s = stage()
    s.world.land.fields[[land.NUTRIENT, land.TOXIN], 0] = 0.75
    assert (s.feels("food here"), s.feels("toxin here")) == (0.75, 0)
    s.do("eat")
    assert s.feels("integrity") < 0.7
    s.give("nose")
    assert s.feels("toxin here") == 0.75


@pytest.mark.parametrize(
    ("channel", "organ"),
    [("material", "probe"), ("cavity", "ear"), ("strain", "ear"), ("border", "compass")],
)
def test_deep_layers_show_only_to_their_organ(stage, channel, organ):
    s = stage()
    s.world.land.ground[0, [land.CAVITY, land.STRAIN]] = 40
    s.world.land.readiness[:] = 0.5
    s.give(*genome.ORGANS.keys() - {organ})
    assert s.feels(channel) == 0
    s.give(organ)
    assert s.feels(channel) > 0


def test_a_body_digs_carries_and_builds_and_no_material_is_lost(stage):
    s = stage()
    s.give(*genome.ORGANS)
    materials = s.world.land.materials
    materials[0] = 0, 0, 1, 0, 0, 0, 0, 0
    before = materials.sum(axis=0).tolist()
    assert s.do("carry") + s.do("build") == ["nothing to pick up", "nothing to build with"]
    assert s.do("dig") + s.do("dig") == [None, "spoil is in the way"]
    assert s.do("carry") + s.do("dig") == [None, "nothing left to dig"]
    assert s.run.world.describe(0)["load"] == "fibre"
    assert s.do("right") + s.do("forward") + s.do("build") == [None] * 3
    assert s.run.world.describe(0)["place"] == {"region": 0, "x": 1, "y": 0, "facing": "east"}
    assert s.feels("shelter") == 0.5
    assert materials.sum(axis=0).tolist() == before


def test_an_elder_opens_a_ready_border_into_a_region_with_other_constants(stage):
    s = stage()
    s.give("compass")
    assert s.do("open") == ["too young to open a border"]
    s.marks[:, bodies.AGE] = actions.ELDER_AGE
    assert s.do("open") == ["the border is not ready"]
    s.world.land.readiness[:] = 1
    assert s.do("open") + s.do("open") + s.do("forward") == [None, "no closed border ahead", None]
    assert s.world.describe(0)["place"] == {"region": 1, "x": 0, "y": 7, "facing": "north"}
    old, new = s.world.land.constants
    low, high = np.array(list(land.CONSTANTS.values()), np.float32).T
    assert (old != new).any() and ((low <= new) & (new <= high)).all()


@pytest.mark.parametrize(
    ("cause", "vitals", "heat", "toxin"),
    [
        ("starvation", [0.01, 1, 0.5, 1], 0.5, 0),
        ("thirst", [1, 0.01, 0.5, 1], 0.5, 0),
        ("cold", [1, 1, 0, 0.1], 0, 0),
        ("heat", [1, 1, 1, 0.1], 1, 0),
        ("poison", [1, 1, 0.5, 0.1], 0.5, 1),
    ],
)
def test_a_death_names_its_cause(stage, cause, vitals, heat, toxin):
    s = stage(on=["metabolise"])
    s.vitals[0, :4] = vitals
    s.world.land.fields[[land.HEAT, land.TOXIN], 0] = heat, toxin
    assert s.cause_of_death() == cause
    assert s.run.metrics["alive"] == 0 and s.run.metrics["mean_lifetime"] == s.run.tick
    with pytest.raises(LookupError, match="agent 0"):
        s.world.describe(0)


def test_a_strained_cavity_falls_in_on_whoever_stands_there(stage):
    s = stage(on=["settle", "metabolise"])
    s.world.land.ground[0, [land.CAVITY, land.STRAIN]] = 100, 98
    s.vitals[0, bodies.INTEGRITY] = 0.3
    assert s.cause_of_death() == "collapse"
    assert s.world.land.ground[0, land.CAVITY] == 0


def test_surplus_grows_the_plan_in_order_and_only_at_the_interval(stage):
    s = stage(on=["grow"], dev_interval=3)
    s.vitals[0, bodies.ENERGY] = 0.5
    s.run.step(30)
    assert s.vitals[0, bodies.BUD] == 0
    grown = []
    for _ in range(120):
        s.vitals[0, bodies.ENERGY] = 1
        s.run.step(1)
        assert s.run.tick % 3 == 0 or s.vitals[0, bodies.ENERGY] == 1
        grown += [organ for organ in s.world.describe(0)["organs"] if organ not in grown]
    assert grown == s.world.describe(0)["genome"]["plan"]


def test_breeding_mixes_and_mutates_and_always_gives_a_valid_genome():
    rngs = tickwork.Streams(np.arange(200, dtype=np.uint64))
    shape = len(rngs), len(genome.GENES)
    pool = genome.offspring(np.zeros(shape, np.int8), np.full(shape, 100, np.int8), rngs)
    assert 45 < pool.mean() < 55 and 0 < np.isin(pool, [0, 100], invert=True).mean() < 0.1
    for _ in range(30):
        pool = genome.offspring(pool, pool[::-1], rngs)
        assert pool.min() >= 0 and pool.max() <= 100
    for row in pool:
        plan = genome.plan(row)
        assert sorted(plan) == sorted(genome.ORGANS)
        assert all(set(genome.ORGANS[organ][0]) <= set(plan[:k]) for k, organ in enumerate(plan))


def test_a_mate_is_another_adult_of_the_region_if_there_is_one():
    herd = bodies.Bodies.blank(np.arange(5))
    herd.marks[:, bodies.CELL] = 0, 10, 1, 2, 3
    herd.marks[:, bodies.AGE] = 300, 300, 5, 300, 300
    mates = herd.mates(np.array([0, 0, 1, 4]), np.array([0, 0.99, 0.5, 0]), 10)
    assert mates.tolist() == [3, 4, 1, 0]


def test_one_more_region_moves_no_other_region_or_body(start):
    runs = [start(SMALL | {"regions": n}, ("homeostatic", 8), seed=3) for n in (4, 5)]
    for run in runs:
        run.step(60)
    few, more = (run.colony.world for run in runs)
    assert np.array_equal(few.land.fields, more.land.fields[:, : 4 * 64])
    assert np.array_equal(few.land.ground, more.land.ground[: 4 * 64])
    assert [few.describe(id) for id in range(8)] == [more.describe(id) for id in range(8)]
    assert not np.array_equal(*few.land.constants[:2])


def test_a_bystander_moves_no_founder(start):
    ours = {"kind": "random", "count": 12, "lineage": "ours"}
    alone = start(SMALL | {"regions": 2}, ours).world
    beside = start(SMALL | {"regions": 2}, ours | {"count": 5, "lineage": "others"}, ours).world
    assert [alone.describe(i) for i in range(12)] == [beside.describe(i + 5) for i in range(12)]


def test_a_colony_outlives_its_founders_within_bounds(start):
    run = start(SMALL | {"w": 12, "h": 12}, ("morphology-seeking", 18), seed=1)
    lives, born = [], dict.fromkeys(range(18), 0)
    for tick in range(1, 1501):
        run.step(1)
        world = run.colony.world
        born |= {id: tick for id in world.bodies.ids.tolist() if id not in born}
        for deaths in run.record.events().deaths:
            lives += [tick - born.pop(id) for id in column_array(deaths.ids).tolist()]
        for values in (
            world.land.fields,
            world.bodies.vitals,
            run.colony.observations.of_all(world.bodies.ids[:1]),
        ):
            assert 0 <= values.min() <= values.max() <= 1
    lives += [1500 - tick for tick in born.values()]
    assert min(born) >= 18 and run.metrics["alive"] == len(born)
    assert run.metrics["mean_lifetime"] == pytest.approx(np.mean(lives))
    assert run.metrics["regions"] == 1 + MAX_OPENED and len(born) <= 5 * 144 / 3


def test_grazed_food_regrows_in_patches(start):
    run = start(SMALL)
    food = run.colony.world.land.fields[land.NUTRIENT]
    food[:] = 0
    run.step(300)
    assert 0.3 < (food >= actions.ENOUGH).mean() < 0.6


def test_a_life_with_births_and_borders_survives_snapshots(play):
    world = SMALL | {"scramble": True, "micro_per_decision": 2}
    metrics = play(world, ("morphology-seeking", 5), ticks=330, seed=2).metrics
    assert metrics["births"] and metrics["regions"] > 1


def test_kernels_give_the_same_bits_uncompiled_in_another_process(cli):
    sizes = {"agents.0.count": 4, "world.scramble": "true", "world.micro_per_decision": 2}
    settings = [f"{key}={value}" for key, value in sizes.items()]
    here = tickwork.run("episode", ticks=320, set=settings)
    assert here.metrics["births"] and here.metrics["regions"] > 2
    cli("replay", here.trace, env={"NUMBA_DISABLE_JIT": "1", "PYTHONHASHSEED": "7"})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("world.regions=0", "world.regions must be from 1"),
        ("world.w=1", "world.w must be from 2"),
        ("world.h=100000", "world.h must be from 2"),
        ("world.dev_interval=0", "world.dev_interval must be from 1"),
        ("world.micro_per_decision=5000", "world.micro_per_decision must be from 1"),
        ("world.regions=4000 world.w=2000", "past the limit of 8,388,608"),
        ("agents.0.count=1000001", "past the limit of 1,000,000"),
    ],
)
def test_sizes_past_the_limits_are_refused(folder, setting, message):
    with pytest.raises(tickwork.UsageError, match=message):
        tickwork.run("colony", set=setting.split())
