import copy
import itertools
import math

import networkx
import numpy as np
import pytest

import tickwork
from tickwork import Agent, Grid, Intent, Ledger, Network, Plane, Rng, Streams, World, field
from tickwork.runtime.schema import encoder, fields_of


def streams(count, seed=0):
    return Streams(np.arange(count, dtype=np.uint64) * 7919 + seed)


def stored(space):
    return encoder.encode(fields_of(type(space)).fix(space, []))


def restored(space):
    return fields_of(type(space)).copy(space)


def peopled(space, count=30):
    space.place(3 * np.arange(count), streams(count).below(space.size))
    return space


def grids():
    for (width, height), torus, diagonal in itertools.product(
        [(1, 1), (2, 3), (5, 1), (7, 8)], [False, True], [False, True]
    ):
        yield Grid(width, height, torus, diagonal)


def graphs():
    yield networkx.gnp_random_graph(25, 0.1, seed=1)
    yield networkx.gnp_random_graph(25, 0.1, seed=2, directed=True)
    yield networkx.Graph([("b", "a"), ("a", "a"), ("c", "a")])
    yield networkx.empty_graph(3)


def spaces_of_cells():
    return map(peopled, [*grids(), *map(Network.from_networkx, graphs())])


@pytest.mark.parametrize("radius", [0, 1, 2, 3, 20])
def test_around_is_every_other_cell_within_the_radius(radius):
    for grid in grids():
        xs, ys = grid.xy(np.arange(grid.size))
        assert grid.cell(xs, ys).tolist() == list(range(grid.size))
        for cell in range(grid.size):
            x, y = grid.xy(cell)
            dx, dy = abs(xs - x), abs(ys - y)
            if grid.torus:
                dx, dy = np.minimum(dx, grid.width - dx), np.minimum(dy, grid.height - dy)
            steps = np.maximum(dx, dy) if grid.diagonal else dx + dy
            assert grid.around(cell, radius) == tuple(
                np.flatnonzero((steps > 0) & (steps <= radius))
            )
    for graph in graphs():
        network, nodes = Network.from_networkx(graph), list(graph)
        for n, node in enumerate(nodes):
            reached = networkx.single_source_shortest_path_length(graph, node, radius)
            assert network.around(n, radius) == tuple(sorted({*map(nodes.index, reached)} - {n}))


@pytest.mark.parametrize("radius", [0, 1, 2, 5])
def test_a_column_query_answers_as_single_queries_do(radius):
    for space in spaces_of_cells():
        ids, count = space.ids, len(space)
        cells, layer = space.where(ids), streams(space.size, 1).below(4) - 1
        each = [space.around(cell, radius) for cell in cells.tolist()]
        assert space.total_around(cells, layer, radius).tolist() == [
            sum(layer[c] for c in around) for around in each
        ]
        rows, others = space.neighbour_pairs(ids, radius)
        assert [others[rows == row].tolist() for row in range(count)] == [
            space.neighbours(id, radius) for id in ids.tolist()
        ]
        rng = streams(count)
        first = space.choose_around(cells, rng, radius)
        second = space.choose_around(cells, rng, radius, prefer=layer, but=first)
        mate, met = space.choose_at(cells, rng, but=ids), space.choose_at(first, rng, but=ids)
        for i, (id, cell, around) in enumerate(zip(ids, cells, each, strict=True)):
            own = streams(count)[i]
            assert first[i] == own.choice(around or [cell])
            allowed = [c for c in around if layer[c] >= 0 and c != first[i]]
            best = [c for c in allowed if layer[c] == layer[allowed].max()]
            assert second[i] == own.choice(best or [cell])
            for chosen, place in [(mate, cell), (met, first[i])]:
                there = [other for other in space.at(place) if other != id]
                assert chosen[i] == (own.choice(there) if there else -1)


def test_a_crowd_of_single_queries_is_answered_alike_before_and_after_changes():
    grid, plane = Grid(9, 9, torus=True), Plane(9, 9, torus=True)
    for seed in range(3):
        cells = streams(60, seed).below(81)
        for id, cell in enumerate(cells.tolist()):
            grid.place(id, cell)
            plane.place(id, grid.xy(cell))
        for space, ask in [(grid, Grid.neighbours), (plane, Plane.near)]:
            alone = [ask(restored(space), id, 2) for id in range(60)]
            for id in [*range(60)] * 2:
                answer = ask(space, id, 2)
                assert answer == alone[id]
                answer.clear()  # it is the caller's own
            assert space._popular
            with pytest.raises(LookupError, match="agent 60"):
                ask(space, 60, 2)


def cell_queries(space, id):
    cell = space.where(id)
    return space.at(cell), space.neighbours(id), space.random_empty(Rng(id))


KINDS = {
    "grid": (lambda: Grid(4, 5), lambda rng: rng.below(20), cell_queries),
    "plane": (
        lambda: Plane(9, 7, torus=True),
        lambda rng: (rng.uniform(0, 9), rng.uniform(0, 7)),
        lambda plane, id: plane.near(id, 2.0),
    ),
    "floats": (Ledger, Rng.random, Ledger.get),
    "pairs": (lambda: Ledger("pair"), lambda rng: (rng.random(), 1.0), Ledger.get),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_history_leaves_the_same_state_and_answers_as_its_end(kind):
    make, draw, ask = KINDS[kind]
    space, truth, rng = make(), {}, Rng(5)
    put, get = (space.put, space.get) if make().__class__ is Ledger else (space.place, space.where)
    for _ in range(600):
        ids = [rng.below(40) for _ in range(rng.below(6))]
        values, singly = [draw(rng) for _ in ids], rng.chance(0.7)
        if rng.chance(0.7):
            truth.update(zip(ids, values, strict=True))
            list(map(put, ids, values)) if singly else put(ids, values)
        else:
            truth = {id: value for id, value in truth.items() if id not in ids}
            list(map(space.remove, ids)) if singly else space.remove(ids)
        assert len(space) == len(truth)
        assert get(list(truth)) == list(truth.values())
        answers = [ask(space, id) for id in sorted(truth)[:3]]
        if rng.chance(0.2):
            fresh = make()
            fresh._put(list(truth), list(truth.values()))
            assert stored(copy.deepcopy(space)) == stored(space) == stored(fresh)
            assert answers == [ask(restored(space), id) for id in sorted(truth)[:3]]
            assert [id in space for id in range(40)] == [id in truth for id in range(40)]


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize("radius", [0, 0.5, 1, 2.5, 4, 30, math.inf])
def test_near_and_pairs_find_just_those_within_the_radius(torus, radius):
    plane, rng = Plane(10, 6, torus), streams(60)
    lattice = list(itertools.product([0, 1, 5, 9, 10], [0, 1, 3, 6]))  # edges, and exact distances
    points = np.vstack([np.column_stack([rng.uniform(0, 10), rng.uniform(0, 6)]), lattice])
    plane.place(2 * np.arange(80), points)
    points, asking = plane.where(plane.ids), plane.ids[::-2]
    pairs = plane.pairs(asking, radius)
    for row, id in enumerate(asking.tolist()):
        ways = abs(points - plane.where(id))
        ways = np.minimum(ways, [10, 6] - ways) if torus else ways
        within = plane.ids[(ways * ways).sum(axis=1) <= radius * radius].tolist()
        near = plane.near(id, radius)
        assert [other for other, *_ in near] == [other for other in within if other != id]
        assert [other for other, *_ in plane.near_point(plane.where(id), radius)] == within
        assert near == list(zip(*(c[pairs.rows == row].tolist() for c in pairs[1:]), strict=True))


def test_the_way_across_a_torus_is_the_shorter_and_points_wrap():
    for at_once in (False, True):
        plane, points = Plane(10, 10, torus=True), [(-1e-30, 21), (-3, 7)]
        plane.place([0, 1], points) if at_once else list(map(plane.place, [0, 1], points))
        assert plane.where([0, 1]) == [(0, 1), (7, 7)]
        assert plane.near(0, 5) == [(1, -3, -4, 5)]


def test_scatter_reuses_the_cells_that_it_frees():
    grid = Grid(5, 2, capacity=1)
    grid.scatter(np.arange(9), streams(9))
    before, (gap,) = grid.where(grid.ids), grid.empty()
    assert grid.scatter(np.arange(9), streams(9)).all()
    assert grid.where(grid.ids).tolist() == [gap, *before[:-1]]
    grid.place(9, grid.random_empty(Rng(1)))
    assert grid.random_empty(Rng(1)) is None
    assert not grid.scatter(np.arange(3), streams(3)).any()
    with pytest.raises(ValueError, match="no cell is empty for agent 10"):
        grid.scatter(np.array([10]), streams(1))


def test_the_last_empty_cells_of_a_large_grid_are_all_found():
    grid = Grid(50, 50)
    grid.place(np.arange(2497), np.arange(3, 2500))
    assert {grid.random_empty(Rng(seed)) for seed in range(30)} == {0, 1, 2}


def test_take_removes_each_occupant_once():
    grid = Grid(2, 1)
    grid.place([4, 5, 6, 7], [0, 0, 0, 1])
    taken = grid.take(np.zeros(4, int), streams(4)).tolist()
    assert (sorted(taken[:3]), taken[3], grid.ids.tolist(), grid.at(0)) == ([4, 5, 6], -1, [7], ())


def test_a_full_cell_refuses_but_two_may_swap():
    grid = Grid(3, 1, capacity=1)
    grid.place([0, 1], [0, 1])
    grid.place([0, 1], [1, 0])
    grid.place(0, 1)
    for who, where in [(0, 0), ([0, 1], [2, 2]), ([2], [1])]:
        with pytest.raises(ValueError, match=r"cell \d (is full|would hold 2)"):
            grid.place(who, where)
    assert [grid.at(cell) for cell in range(3)] == [(1,), (0,), ()]
    assert [grid.has_room(cell) for cell in range(3)] == [False, False, True]


@pytest.mark.parametrize("directed", [False, True])
def test_links_come_and_go_as_in_networkx(directed):
    graph, rng = networkx.empty_graph(8, networkx.DiGraph if directed else None), Rng(3)
    network = Network(8, directed)
    for _ in range(200):
        a, b, weight = rng.below(8), rng.below(8), rng.random()
        ends = (a, b) if rng.chance(0.8) else ([a], [b])
        if rng.chance(0.5):
            graph.add_edge(a, b, weight=weight)
            network.link(*ends, weight)
            assert network.weight(a, b) == weight
        else:
            graph.remove_edges_from([(a, b)])
            network.unlink(*ends)
        assert network.linked(b, a) == graph.has_edge(b, a)
        assert network.around(a) == tuple(sorted(set(graph[a]) - {a}))
    assert stored(network) == stored(Network.from_networkx(graph)) == stored(restored(network))
    assert list(zip(*network.links(), strict=True)) == sorted(graph.edges)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Grid(0, 5)", "1 or more"),
        ("Grid(10**6, 10**6)", "limit"),
        ("Grid(2, 2, capacity=0)", "capacity"),
        ("Grid(900, 900).total_around([0], np.zeros(810_000), 400)", "too many cells"),
        ("Plane(math.nan, 1)", "finite"),
        ("Ledger('text')", "holds"),
        ("Ledger('int').put(1, 0.5)", "must be int"),
        ("Ledger('int').put([1], [0.5])", "Cannot cast"),
        ("Ledger().put(1, math.nan)", "NaN"),
        ("Network.from_networkx(networkx.MultiGraph())", "multigraph"),
        ("Network(3).link([0], [3])", "no cell 3"),
        ("Network(3).weight(0, 1)", "no link"),
        ("grid.place(0, 9)", "no cell 9"),
        ("grid.place([0, 3], [1, -1])", "no cell -1"),
        ("grid.place([0, 3], [1, 2, 3])", "shape"),
        ("grid.place(-1, 0)", "not an agent's id"),
        ("grid.place([-1], [0])", "not an agent's id"),
        ("grid.place([0.5], [0])", "integers"),
        ("grid.where(1)", "agent 1 is not in the Grid"),
        ("grid.where(np.array([0, 1]))", "agent 1 is not in the Grid"),
        ("grid.at(-1)", "no cell -1"),
        ("grid.around(0, -1)", "radius"),
        ("grid.cell(3, 0)", "outside"),
        ("grid.cell(np.array([0, 3]), 0)", "outside"),
        ("grid.choose_around([0, 1], streams(1))", "as many generators"),
        ("grid.total_around([0], np.zeros(8))", "each of 9 cells"),
        ("grid.scatter([0, 0], streams(2))", "twice"),
        ("Plane(2, 2).place(0, (3, 0))", "outside"),
        ("Plane(2, 2, True).place(0, (math.inf, 0))", "outside"),
        ("Plane(2, 2, True).place([0], [(math.nan, 0)])", "outside"),
        ("Plane(2, 2).near_point((0, 0), math.nan)", "radius"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    grid = peopled(Grid(3, 3), 4)
    before = stored(grid)
    with pytest.raises((ValueError, TypeError, LookupError), match=message):
        eval(call)
    assert stored(grid) == before


class Hop(Intent):
    cell: int


class Place(World):
    grid: Grid = field(default_factory=lambda: Grid(4, 4, capacity=1))
    plane: Plane = field(default_factory=lambda: Plane(4, 4))
    network: Network = field(default_factory=lambda: Network(3))
    ledger: Ledger = field(default_factory=Ledger)
    code: str = ""

    def born(self, ctx, ids, parents):
        for id in ids.tolist():
            self.grid.place(id, self.grid.random_empty(ctx.rng))
            self.plane.place(id, (1, 1))
        exec(self.code)

    @tickwork.handles(Hop)
    def hop(self, ctx, actor, intent):
        if not self.grid.has_room(intent.cell):
            return tickwork.Rejected("taken", self.grid.at(intent.cell)[0])
        self.network.link(actor % 3, intent.cell % 3)
        self.plane.place(actor, self.grid.xy(intent.cell))
        return self.grid.place(actor, intent.cell)


class Hopper(Agent):
    code: str = ""
    seen: list[int] = []

    async def step(self, ctx):
        view, grid = ctx.view, ctx.view.grid
        exec(self.code)
        assert ctx.id in grid and len(grid) == len(grid.ids) and grid.size == 16
        self.seen = [*grid.neighbours(ctx.id), *view.network.around(0)]
        self.seen += [other for other, *_ in view.plane.near(ctx.id, 1.5)]
        ctx.intend(Hop(ctx.rng.choice(grid.around(grid.where(ctx.id)))))


def test_single_changes_reach_the_record_and_survive_a_restore(play):
    world = play(Place, (Hopper, 9), ticks=8).colony.world
    assert world.grid.counts().sum() == 9 == np.count_nonzero(world.grid.counts())
    assert len(world.network.links()[0]) > 2


@pytest.mark.parametrize(
    "code",
    [
        "grid.place(0, grid.where(0))",
        "grid.place([0], [grid.where(0)])",
        "grid.remove(0)",
        "grid.remove([0])",
        "grid.scatter([0], streams(1))",
        "grid.take([0], streams(1))",
        "grid.width = 3",
        "grid.ids[0] = 5",
        "grid.empty()[0] = 5",
        "view.plane.place(0, (2, 2))",
        "view.network.link(0, 1)",
        "view.network.unlink([0], [1])",
        "view.ledger.put(0, 1.0)",
    ],
)
def test_a_step_cannot_change_a_space(start, code):
    run = start(Place, {"kind": Hopper, "count": 1, "code": code})
    with pytest.raises(tickwork.RunFailed, match=r"wrote to (ctx.view.\w+|an array).*read-only"):
        run.step()


def test_a_space_cannot_be_resized_or_badly_configured(start):
    with pytest.raises(tickwork.RunFailed, match="field grid had a setting changed"):
        start({"kind": Place, "code": "self.grid.width = 2"}, (Hopper, 1))
    with pytest.raises(tickwork.UsageError, match=r"world.grid .*1 or more"):
        start({"kind": Place, "grid": {"width": 0, "height": 2}}, (Hopper, 1))


@pytest.mark.parametrize("asked_before", [False, True])
def test_what_a_query_accepts_does_not_depend_on_what_was_asked_before(asked_before):
    grid, fresh = peopled(Grid(5, 5)), peopled(Grid(5, 5))
    for id in grid.ids.tolist() * asked_before:
        grid.neighbours(id, 1), grid.around(7, 1)
    assert grid.around(7.0, 1.0) == fresh.around(7, 1)
    assert grid.neighbours(3.0, 1.0) == fresh.neighbours(3, 1)
    assert [grid.at(float(cell)) for cell in range(25)] == list(map(fresh.at, range(25)))
    for query in (grid.at, grid.around, lambda radius: grid.around(7, radius)):
        with pytest.raises(TypeError, match="integer"):
            query(1.5)
