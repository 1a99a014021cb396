import enum
import typing

import msgspec
import pytest

import tickwork
from tickwork.app import upgrading
from tickwork.app.config import parse_overrides


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sede=1", "unknown key 'sede'; did you mean 'seed'"),
        ("steps=1", "a run's length is 'ticks'"),
        ("regrowth=1", r"a field of the world is world\.regrowth"),
        ("config=commons.toml", "`tickwork sweep` takes"),
        ("agents.0.seed=1", "above the config's first"),
        ("agents.0.cuont=1", "unknown key 'agents.0.cuont'; did you mean 'count'"),
        ("systems.regro=false", "did you mean 'regrow'"),
        ("systems.regrow=no", "systems.regrow must be bool, not str 'no'"),
        ("world.regrowth=1.5", "world.regrowth must be int, not float 1.5"),
        ("world.regrowth=true", "world.regrowth must be int, not bool"),
        ("seed=-1", "seed must be from 0 to"),
        ("ticks=ten", "ticks must be int, not str 'ten'"),
        ("agents.0.count=1_000_000_000", "must be from 0 to 20,000,000"),
        ("world.micro_per_decision=0", "must be from 1 to"),
        ("agents.1.count=1", "agents has 1 entries"),
        ("seed.x=1", "seed is not a table"),
        ("agents=3", r"write \[\[agents\]\]"),
        ("world.kind=commons.py:Pastur", "did you mean 'Pasture'"),
        ("world.kind=commons.py:Goat", "no subclass of World"),
        ("world.kind=nowhere.py:Pasture", "no model file nowhere.py"),
        ("world.kind=strta", "did you mean 'strata'"),
        ("agents.0.cohort=true", "not a Cohort"),
        ("seed", "takes KEY=VALUE"),
    ],
)
def test_a_bad_key_or_value_is_named_and_leaves_no_trace(folder, override, message):
    with pytest.raises(tickwork.UsageError, match=message):
        tickwork.run("commons.toml", set=[override], out="a")
    assert not list(folder.glob("a*"))


def test_a_config_saved_by_notepad_runs_the_same(folder):
    for name in ("commons.toml", "commons.py"):
        text = (folder / name).read_text()
        (folder / "windows").mkdir(exist_ok=True)
        (folder / "windows" / name).write_text(text, "utf-8-sig", newline="\r\n")
    assert tickwork.run("windows/commons.toml").digest == tickwork.run("commons.toml").digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed = 1".encode("utf-16"), "save it as UTF-8"),
        (b"seed = \n", "not valid TOML.*line 1"),
        ("\nseed =\xa01".encode(), r"line 2.*where it has '\\xa0'"),
        (b"[systems]\r\nregrow = False", "where it has 'False'"),
        (b"seed = " + b"[" * 5000, "nests too deep|not valid TOML"),
        (b"", "has no world and no agents"),
    ],
)
def test_a_file_that_is_no_config_says_why(folder, content, message):
    (folder / "bad.toml").write_bytes(content)
    with pytest.raises(tickwork.UsageError, match=message):
        tickwork.run("bad.toml")


def test_a_kind_refuses_a_setting_out_of_range_at_the_start_and_in_mid_run(start):
    class Dice(tickwork.Agent):
        sides: int = 6

        def validate(self):
            if self.sides < 2:
                raise ValueError("sides must be 2 or more")

    with pytest.raises(tickwork.UsageError, match=r"agents\.0\.sides must be 2 or more"):
        start(tickwork.World, {"kind": Dice, "sides": 1})
    with pytest.raises(tickwork.UsageError, match=r"agents\.0\.sides must be 2 or more"):
        start(tickwork.World, (Dice, 1)).set("agents.0.sides", 0)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("commons.py", 'as in kind = "commons.py:Class"'),
        (tickwork.World, "a config is a path or a dict"),
        ({"world": tickwork.World}, 'as in {"kind": World}'),
    ],
)
def test_a_model_in_place_of_its_config_says_how_to_name_it(folder, config, message):
    with pytest.raises(tickwork.UsageError, match=message):
        tickwork.run(config)


def test_a_missing_file_suggests_the_nearest(folder):
    with pytest.raises(tickwork.UsageError, match=r"did you mean 'commons\.toml'"):
        tickwork.run("common.toml")


def test_a_model_file_that_fails_to_load_names_the_line(folder):
    (folder / "commons.py").write_text("x = 1\nundefined\n")
    with pytest.raises(tickwork.UsageError, match=r"NameError.*\(commons.py, line 2\)"):
        tickwork.run("commons.toml")


def test_an_override_is_toml_or_else_a_word():
    given = ["a=1", "b = 1.5", "c=word", 'd="7"', "e=[1, 2]", "f=2027-01-02", "g=x=y", "h=1\ni=2"]
    assert parse_overrides(given) == {
        "a": 1,
        "b": 1.5,
        "c": "word",
        "d": "7",
        "e": [1, 2],
        "f": "2027-01-02",
        "g": "x=y",
        "h": "1\ni=2",
    }


class Tastes(typing.NamedTuple):
    sweet: int = 0
    sour: int = 0


class Stall(tickwork.Value):
    rent: int = 0
    tastes: Tastes = Tastes()


class Market(tickwork.World):
    floor: tickwork.Grid = tickwork.field(default_factory=lambda: tickwork.Grid(4, 5, torus=True))
    stall: Stall = Stall(3, Tastes(1, 2))
    prices: dict[str, int] = tickwork.field(default_factory=lambda: {"salt": 1, "wool": 2})
    tolls: dict[int, int] = tickwork.field(default_factory=lambda: {1: 10, 2: 20})


def test_setting_one_key_of_a_field_keeps_the_rest_of_its_default(tmp_path):
    sets = {"floor.width": 9, "stall.tastes.sour": 7, "prices.wool": 5, "tolls.1": 0}
    sets = {f"world.{key}": value for key, value in sets.items()}
    with tickwork.start({"world": {"kind": Market}}, set=sets, out=tmp_path / "a") as run:
        world = run.world
    assert (world.floor.width, world.floor.height, world.floor.torus) == (9, 5, True)
    assert world.stall == Stall(3, Tastes(1, 7))
    assert list(world.prices.items()) == [("salt", 1), ("wool", 5)]
    assert list(world.tolls.items()) == [(1, 0), (2, 20)]
    assert tickwork.run(run.path, ticks=0, out=tmp_path / "b").digest == run.digest


def test_a_table_that_is_written_out_replaces_a_dict_and_changes_a_record(start):
    world = start({"kind": Market, "prices": {"tin": 4}, "floor": {"height": 2}}).world
    assert world.prices == {"tin": 4}
    assert (world.floor.size, world.floor.torus) == (8, True)


class Purse(msgspec.Struct):
    limit: int = 0
    spent: int = 0


class Fair(tickwork.World):
    prices: dict[str, int] = tickwork.field(default_factory=lambda: {"salt": 1, "tea": 2})
    till: Purse = tickwork.field(default_factory=lambda: Purse(5, 7))

    @tickwork.system(tickwork.Phase.WORLD)
    def trade(self, ctx):
        self.prices["tea"] += 1
        self.till.spent += 1


class Shopper(tickwork.Agent):
    purse: Purse = tickwork.field(default_factory=lambda: Purse(5, 7))

    async def step(self, ctx):
        self.purse.spent += 1


@pytest.mark.parametrize("upgrade", [False, True])
@pytest.mark.parametrize("spelling", [".limit=2", "={limit=2}"])
def test_a_key_that_is_set_in_mid_run_leaves_the_rest_of_its_field_as_it_is(
    play, tmp_path, upgrade, spelling
):
    parent = play(Fair, (Shopper, 1), ticks=3).path
    sets = ["world.prices.salt=9", f"world.till{spelling}", f"agents.0.purse{spelling}"]
    fork = tickwork.fork(parent, at=3, ticks=4, set=sets, upgrade=upgrade, out=tmp_path / "f")
    assert tickwork.replay(fork).digest == fork.digest
    with tickwork.reopen(fork) as run:
        assert run.world.prices == {"salt": 9, "tea": 6}
        assert run.world.till == run.agent(0).purse == Purse(2, 11)
        assert run.colony.census.groups[0].fields["purse"] == {"limit": 2, "spent": 7}


class Colour(enum.Enum):
    RED = "red"


class Bazaar(tickwork.World):
    tills: dict[Colour, Purse] = tickwork.field(default_factory=lambda: {Colour.RED: Purse(5, 7)})
    stocks: list[int] = tickwork.field(default_factory=lambda: [1, 2])

    @tickwork.system(tickwork.Phase.WORLD)
    def trade(self, ctx):
        self.tills[Colour.RED].spent += 1
        self.stocks[1] += 1


@pytest.mark.parametrize("how", ["run", "fork", "upgrade"])
def test_a_key_inside_a_list_or_under_an_enum_leaves_the_rest_too(play, tmp_path, how):
    parent, out = play(Bazaar, ticks=3).path, tmp_path / "f"
    sets = {"world.tills.red.limit": 9, "world.stocks.0": 8}
    if how == "run":
        tickwork.run(parent, ticks=4, set=sets, out=out)
    else:
        tickwork.fork(parent, at=3, ticks=4, set=sets, upgrade=how == "upgrade", out=out)
    with tickwork.reopen(out) as run:
        assert (run.world.tills[Colour.RED], run.world.stocks) == (Purse(9, 11), [8, 6])
        with pytest.raises(tickwork.UsageError, match=r"world\.stocks has 2 entries"):
            run.set("world.stocks.2", 0)


def test_an_upgrade_undoes_nothing_that_happened_since_a_part_was_set(start):
    run = start({"kind": Fair, "till": {"spent": 50}}, (Shopper, 1))
    run.set("agents.0.purse.spent", 20)
    run.step(3)
    run.close()
    sets = {"world.till.spent": 50, "world.till.limit": 4, "agents.0.purse.limit": 3}
    upgrading.upgrade(run.path, None, None, sets, None)  # as a service does at each start
    with tickwork.reopen(run.path) as run:
        assert (run.world.till, run.agent(0).purse) == (Purse(4, 53), Purse(3, 23))
        assert run.colony.census.groups[0].fields["purse"] == {"limit": 3, "spent": 20}


class Order(tickwork.Value):
    pass


class Gambler(tickwork.Agent):
    stall: Stall | Order = Stall()

    async def step(self, ctx):
        self.stall = Order() if ctx.id else self.stall


def test_a_part_that_some_living_agent_lacks_is_refused_and_the_run_goes_on(start):
    run = start(tickwork.World, (Gambler, 2))
    run.step()
    with pytest.raises(tickwork.UsageError, match="rent is not a field of Order"):
        run.set("agents.0.stall.rent", 3)
    run.step()
