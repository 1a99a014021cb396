"""`parallel_env`, as a Python call that loads PettingZoo only when it is used."""

from typing import TYPE_CHECKING

from .config import Config, Overrides, PathLike
from .extras import need

if TYPE_CHECKING:
    from .zoo import Reward, StrataEnv


def parallel_env(
    reward: "Reward",
    config: Config = "colony",
    *,
    ticks: int | None = None,
    set: Overrides = (),
    entry: int = 0,
    children: int = 0,
    shuffled: bool = False,
    out: PathLike | None = None,
    keep: int | None = None,
) -> "StrataEnv":
    """A config of `strata` as a PettingZoo `ParallelEnv`, with one entry's agents steered.

    They may have `children` in all, who join as agents. Channels and actions have one order in all
    episodes unless `shuffled`, which gives each seed's own, as bundled minds get it. Each episode
    is a trace in the folder `out`, where only the last `keep` stay if that is given.
    """
    need("pettingzoo", "pettingzoo", "parallel_env")
    from .zoo import StrataEnv

    return StrataEnv(reward, config, ticks, set, entry, children, shuffled, out, keep)
