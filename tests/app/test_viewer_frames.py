"""What the page is sent: frames, overviews and tables."""

import numpy as np
import pytest

import tickwork as tw
from tickwork.app.output import to_json
from tickwork.app.timeline.seeker import to_plain
from tickwork.app.viewer import frames, overview, reel, tables
from tickwork.app.viewer.frames import frame_of
from tickwork.app.viewer.relic import Relic
from tickwork.app.viewer.sketches import sketch_of
from tickwork.world.minecraft import Minecraft, wire
from tickwork.world.minecraft.senses import Entity, Ground, Senses

SKETCHES = []


class Easel(tw.World):
    def sketch(self, tick):
        return SKETCHES[-1]


class Saw(tw.World):
    @tw.system(tw.Phase.WORLD)
    def cut(self, ctx):
        ctx.metric("tooth", ctx.tick * 7 % 31)
        if ctx.tick % 100 == 0:
            ctx.metric("rare", ctx.tick)
            ctx.spawn(tw.Agent())


@pytest.fixture
def drawn(start):
    run = start(Easel)

    def drawn(sketch):
        SKETCHES[:] = [sketch]
        return frame_of(run.colony)

    return drawn


def places(drawn):
    """Each agent's x and y, as the page would unpack them."""
    xy = np.frombuffer(drawn.dots.xy, "<u2").reshape(-1, 2) / frames.SPAN
    ids = np.frombuffer(drawn.dots.ids).astype(int).tolist()
    return dict(zip(ids, (xy * (drawn.width, drawn.height)).tolist(), strict=True))


@pytest.mark.parametrize("config", ["colony", "village"])
def test_drawing_every_tick_moves_no_digest(folder, config):
    with tw.start(config, out="drawn.trace") as run:
        for _ in range(12):
            run.step()
            frame = frame_of(run.colony)
            assert frame.error == ""
            assert frame.map.dots.total == frame.agents
    assert frame.digest == tw.run(config, ticks=12, out="plain.trace").digest
    with tw.Timeline("plain.trace") as timeline:
        assert frame_of(timeline.seeker.colony(12)) == frame
        assert len(tables.tables_at(timeline.seeker, 12, 0)["agents"]["rows"]) in (24, 50)
        relic, scene = Relic(timeline.trace, 12), timeline.show(12, 3)
        assert relic.scene(3).state == scene.state
        assert to_plain(relic.world()) == timeline.show(12).world


def test_strata_puts_each_body_and_its_cell_in_its_own_region(folder):
    with tw.start("colony", out="a.trace", set={"world.regions": 5, "world.h": 12}) as run:
        run.step(3)
        world, drawn = run.colony.world, frame_of(run.colony).map
    water = next(layer for layer in drawn.layers if layer.name == "water")
    cells = np.frombuffer(water.cells, np.uint8).reshape(water.height, water.width)
    for row, (id, (x, y)) in enumerate(places(drawn).items()):
        place = world.describe(id)["place"]
        ground = drawn.grounds[place["region"]]
        assert (int(x - ground.x), int(y - ground.y)) == (place["x"], place["y"])
        level = world.land.fields[1, world.bodies.marks[row, 0]]
        assert cells[int(y), int(x)] / 255 == pytest.approx(level / 1.1, abs=0.01)


def test_minecraft_is_seen_from_above_through_the_bodies_senses():
    ground = Ground((-2, 60, 9), ("grass_block", "water"), ("a.", "ab"), ("30", "31"))
    zombie = Entity("zombie", 7, (-1.5, 64.0, 9.5), 1.0, 0.0)
    seen = {"position": (-0.5, 64.0, 10.5), "ground": ground, "hostiles": (zombie,)}
    reports = [wire.Report(0, Senses("Ada", "alive", heading=90.0, **seen))]
    sketch = sketch_of(Minecraft(roll={0: "Ada", 1: "Away"}, reports=wire.pack(reports)), 1)
    assert sketch.caption == "x from -8 to 0, z from 8 to 16"
    markers, blocks = sketch.markers, sketch.layers[0]
    assert (markers.labels, markers.x, markers.y, markers.headings) == (["Ada"], [7.5], [2.5], [90])
    assert np.argwhere(blocks.values >= 0).tolist() == [[1, 6], [2, 6], [2, 7]]
    assert blocks.colours[blocks.values[2, 7]] == "#3f7fd9"
    assert [area.label for area in sketch.areas] == ["zombie"]
    assert sketch_of(Minecraft(), 0).caption == "No body is in the game"


def test_a_grid_or_a_plane_gives_a_map_for_free(root, tmp_path):
    with tw.start(root / "examples/wolf_sheep/wolf_sheep.toml", out=tmp_path / "a") as run:
        run.step(2)
        frame, land = frame_of(run.colony), run.colony.world
    assert frame.map.layers
    assert np.bincount(list(frame.map.dots.lineages)).tolist() == [n.count for n in frame.lineages]
    for id, (x, y) in places(frame.map).items():
        grid = land.sheep if id in land.sheep else land.wolves
        assert grid.cell(int(x), int(y)) == grid.where(id)
    with tw.start(root / "examples/boids/boids.toml", out=tmp_path / "b") as run:
        frame, sky = frame_of(run.colony), run.colony.world.sky
    assert places(frame.map)[3] == pytest.approx(sky.where(3), abs=0.01)


def test_a_frame_is_bounded_however_large_the_sketch(drawn):
    ids = np.arange(300_000)
    markers = tw.Markers(ids, ids, ids, ids, ["x"] * len(ids), {str(n): ids for n in range(20)})
    layers = [tw.Layer("field", np.ones((1500, 1500)))] * 20
    areas = [tw.Area(0, 0, 1, 1, "x" * 999, "#000000")] * 9999
    frame = drawn(tw.Sketch(9, 9, markers, layers, areas))
    assert frame.map.dots.total == 300_000
    assert len(to_json(frame)) < 4 << 20


def test_odd_numbers_are_drawn_at_the_edges(drawn):
    markers = tw.Markers([7, 2], [np.nan, 99], [-1, np.inf], labels=["seven", "two"])
    layers = [tw.Layer("a", [[np.nan, 0.5, 7]]), tw.Tiles("b", [[-1, 0, 300]], ["#102030"])]
    packed = drawn(tw.Sketch(4, 2, markers, layers)).map
    assert (places(packed), packed.dots.labels) == ({2: [4, 2], 7: [0, 0]}, ["two", "seven"])
    assert [list(layer.cells) for layer in packed.layers] == [[0, 128, 255], [0, 1, 0]]


@pytest.mark.parametrize(
    ("sketch", "complaint"),
    [
        ({}, "must return a Sketch"),
        (tw.Sketch(0, 1), "above 0"),
        (tw.Sketch(1, np.nan), "finite"),
        (tw.Sketch(1, 1, tw.Markers([1, 2], [0], [0, 0])), "2 ids need as many of x"),
        (tw.Sketch(1, 1, layers=[tw.Layer("flat", [1, 2])]), "rows of numbers"),
        (tw.Sketch(1, 1, areas=[tw.Area(0, 0, 1, 1, colour="red")]), "#rrggbb"),
    ],
)
def test_a_faulty_sketch_is_a_message_and_not_a_crash(drawn, sketch, complaint):
    frame = drawn(sketch)
    assert frame.map is None
    assert complaint in frame.error


def test_an_overview_of_a_growing_trace_is_bounded_and_true(start, monkeypatch):
    monkeypatch.setattr(overview, "BUCKETS", 16)
    run = start(Saw)
    growing = overview.Overview(run.path)
    for ticks in (5, 90, 900):
        run.step(ticks)
        run.flush()
        while (summary := growing.summary(0))["read_to"] < summary["tick"]:
            pass
    assert (summary["read_to"], summary["bucket_ticks"]) == (995, 64)
    buckets = [[t * 7 % 31 for t in range(max(n, 1), min(n + 64, 996))] for n in range(0, 996, 64)]
    for name, fold in {"low": min, "mean": np.mean, "high": max}.items():
        assert summary["metrics"]["tooth"][name].tolist() == pytest.approx(list(map(fold, buckets)))
    assert summary["marks"]["births"].tolist() == [[t, t, 1] for t in range(100, 996, 100)]
    assert to_json(summary) == to_json(overview.Overview(run.path).summary(60))


def test_frames_made_ahead_are_bounded_and_the_same_as_those_made_on_demand(served, monkeypatch):
    monkeypatch.setattr(reel, "MAX_FRAMES", 25)
    service = served(tw.view, tw.run("pond.toml", out="a.trace").trace)
    on_demand = [service.get("viewer/frame", tick=tick) for tick in (24, 0, 25, 9)]
    while (wound := service.get("viewer/reel"))["more"]:
        pass
    assert wound["frames"] == 25
    assert [service.get("viewer/frame", tick=tick) for tick in (24, 0, 25, 9)] == on_demand


def test_only_the_pages_own_files_are_served(served):
    service = served(tw.serve, "pond.toml", out="a.trace", paused=True)
    assert service.http.get("/page/main.js").headers["content-type"].startswith("text/javascript")
    for path in ("/page/routes.py", "/page/..%2Froutes.py", "/page/"):
        assert service.http.get(path).status_code == 404
    assert "tick 9" in service.get("viewer/frame", 400, tick=9)["error"]
    assert service.get("viewer/settings", tick=0)["world.rain"] == 1
