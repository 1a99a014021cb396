"""A number or a pair for each agent, kept by the world, where other agents can read it."""

from typing import Any, Literal

import numpy as np

from ..arrays import Array
from ..codecs import SCALARS, Unfit
from .table import Table


class Ledger(Table):
    """Unlike an array indexed by id, it does not grow with the agents that have died."""

    holds: Literal["float", "int", "pair"] = "float"

    get = Table._get
    put = Table._put

    def _no_values(self) -> Array:
        if self.holds not in ("float", "int", "pair"):
            raise ValueError(f"a Ledger holds 'float', 'int' or 'pair', not {self.holds!r}")
        shape = (0, 2) if self.holds == "pair" else (0,)
        return np.empty(shape, np.int64 if self.holds == "int" else np.float64)

    def _fit(self, id: int, value: Any) -> Any:
        try:
            if self.holds != "pair":
                return SCALARS[int if self.holds == "int" else float].fix(value, [])
            x, y = value
            return SCALARS[float].fix(x, []), SCALARS[float].fix(y, [])
        except Unfit as error:
            raise ValueError(f"the value for agent {id} {error}") from None
