"""One oracle budget for a whole sweep.

Runs never talk to each other, so the budget is dealt out in rounds: each unfinished run gets an
equal share of what is left as its own limit, and pauses if it spends that. What the others did
not need is dealt again. The shares follow from the results alone, and not from who ran first.
"""

from collections import Counter
from collections.abc import Mapping

from ...runtime.oracle_config import tables
from ...traces.errors import UsageError
from .plan import Plan, Slot

#: Amounts by config key, such as "oracle.budget_calls".
Amounts = dict[str, int]

_UNITS = {"budget_calls": ("calls",), "budget_tokens": ("prompt_tokens", "completion_tokens")}


def amounts(usage: Mapping[str, int]) -> Counter[str]:
    """A run's usage, in the units of the budgets."""
    totals: Counter[str] = Counter()
    for name, count in usage.items():
        oracle, _, unit = name.rpartition(".")
        totals.update({f"{oracle}.{key}": count for key, units in _UNITS.items() if unit in units})
    return totals


class Budget:
    def __init__(self, plan: Plan, spent: Counter[str]) -> None:
        """`spent` is the journal's running total."""
        self.limits: Amounts = {}
        self._spent, self._lent = spent, Counter[str]()
        self._keys: list[list[str]] = []  # for each cell
        seen: dict[str, int | None] = {}
        for cell, named in zip(plan.design.cells, plan.endpoints, strict=True):
            given = {
                f"{at}.{key}": named.get(f"{at}.{key}", table.get(key))
                for at, table in tables(cell.config)
                for key in _UNITS
            }
            for key, limit in given.items():
                if seen.setdefault(key, limit) != limit:
                    raise UsageError(f"{key} covers the whole sweep, so it cannot vary within it")
            limits = {key: limit for key, limit in given.items() if limit is not None}
            self._keys.append(list(limits))
            self.limits |= limits

    def left(self, key: str) -> int:
        return max(self.limits[key] - self._spent[key] - self._lent[key], 0)

    def deal(self, slots: list[Slot]) -> dict[Slot, Amounts]:
        shares: dict[Slot, Amounts] = {slot: {} for slot in slots}
        for key in self.limits:
            takers = [slot for slot in slots if key in self._keys[slot.cell]]
            each, spare = divmod(self.left(key), len(takers) or 1)
            for place, slot in enumerate(takers):
                shares[slot][key] = each + (place < spare)
        return shares

    def lend(self, share: Amounts) -> Amounts:
        """A reply's tokens are known only afterwards, so earlier runs may have eaten into it."""
        loan = {key: min(amount, self.left(key)) for key, amount in share.items()}
        self._lent.update(loan)
        return loan

    def take_back(self, loan: Amounts) -> None:
        self._lent.subtract(loan)
