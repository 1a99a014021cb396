"""Cells joined by links: a graph whose nodes hold agents."""

import functools
import operator
from typing import Any, Self

import msgspec
import numpy as np

from ..arrays import Ints
from ..view import query
from .cells import Cells, Stencils
from .ledger import Ledger
from .table import Who, group, is_one


class Network(Cells):
    """Its cells are the nodes, and `around` follows the links."""

    nodes: int = 0
    directed: bool = False
    #: Weights by `start * nodes + end`. If there is no direction, the start is the lower.
    _links: Ledger = msgspec.field(default_factory=Ledger)

    def __post_init__(self) -> None:
        if operator.index(self.nodes) < 0:
            raise ValueError("nodes must be 0 or more")
        super().__post_init__()

    @classmethod
    def from_networkx(cls, graph: Any, weight: str = "weight", capacity: int | None = None) -> Self:
        """Node n is `list(graph)[n]`. A link's weight is the edge's attribute `weight`, or 1."""
        if graph.is_multigraph():
            raise ValueError("a Network has one link per pair; merge a multigraph's edges first")
        number = {node: n for n, node in enumerate(graph)}
        network = cls(len(number), graph.is_directed(), capacity=capacity)
        if edges := list(graph.edges(data=weight, default=1.0)):
            starts, ends, weights = zip(*edges, strict=True)
            network.link([number[n] for n in starts], [number[n] for n in ends], weights)
        return network

    @property
    @query
    def size(self) -> int:
        return self.nodes

    @query
    def links(self) -> tuple[Ints, Ints]:
        """The start and the end of each link, in order."""
        return np.divmod(self._links.ids, self.nodes)

    @query
    def linked(self, start: int, end: int) -> bool:
        return self._key(start, end) in self._links

    @query
    def weight(self, start: Who, end: Who) -> Any:
        """Of one link, or of a column of links."""
        keys = self._key(start, end)
        try:
            return self._links.get(keys)
        except LookupError:
            raise LookupError(f"no link goes from {start} to {end}") from None

    def link(self, start: Who, end: Who, weight: Any = 1.0) -> None:
        """Join two nodes, or each pair in two columns. A link that exists takes the new weight."""
        self._stencils = {}
        self._links.put(self._key(start, end), weight)
        self._relinked(start, end, True)

    def unlink(self, start: Who, end: Who) -> None:
        self._stencils = {}
        self._links.remove(self._key(start, end))
        self._relinked(start, end, False)

    def _key(self, start: Any, end: Any) -> Any:
        if is_one(start) and is_one(end):
            a, b = self._cell(start), self._cell(end)
            return a * self.nodes + b if self.directed or a < b else b * self.nodes + a
        starts, ends = map(self._cells, np.broadcast_arrays(start, end))
        if not self.directed:
            starts, ends = np.minimum(starts, ends), np.maximum(starts, ends)
        return starts * self.nodes + ends

    def _relinked(self, start: Any, end: Any, joined: bool) -> None:
        self._forget_neighbourhoods()
        if not (is_one(start) and is_one(end)):
            vars(self).pop("_next_to", None)
        elif "_next_to" in vars(self) and start != end:
            for a, b in [(start, end)] if self.directed else [(start, end), (end, start)]:
                (self._next_to[a].add if joined else self._next_to[a].discard)(int(b))

    @functools.cached_property
    def _next_to(self) -> list[set[int]]:
        of, starts, steps = self._stencils_for(1)
        ends, bounds = (steps + of.repeat(np.diff(starts))).tolist(), starts.tolist()
        return [set(ends[bounds[node] : bounds[node + 1]]) for node in range(self.nodes)]

    def _find_around(self, cell: int, radius: int) -> tuple[int, ...]:
        reached, rim = {cell}, {cell}
        for _ in range(radius):
            if not (rim := set().union(*map(self._next_to.__getitem__, rim)) - reached):
                break
            reached |= rim
        return tuple(sorted(reached - {cell}))

    def _make_stencils(self, radius: int) -> Stencils:
        nodes = np.arange(self.nodes)
        if radius != 1:
            return self._stencils_like(nodes.tolist(), nodes, radius)
        starts, ends = self.links()
        starts, ends = starts[starts != ends], ends[starts != ends]
        if not self.directed:  # the links from lower nodes first, which keeps each run in order
            starts, ends = np.concatenate([ends, starts]), np.concatenate([starts, ends])
        bounds, order = group(starts, self.nodes)
        return Stencils(nodes, bounds, (ends - starts)[order])
