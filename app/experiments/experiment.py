"""An experiment file: a config, the seeds, the settings to vary, and the gates."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from ...runtime.errors import nearest
from ...traces.errors import UsageError
from .. import config as configs
from ..config import BUNDLED, Config, Overrides, parse_overrides

GATES = BUNDLED / "gates"

_Table = dict[str, Any]


class Gate(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A claim about a metric's last value: its mean in one arm, or that set against another's."""

    metric: str
    arm: str = ""
    against: str = ""
    compare: Literal["difference", "ratio"] = "difference"
    at_least: float | None = None
    at_most: float | None = None
    confidence: Annotated[float, msgspec.Meta(ge=0.5, le=0.9999)] = 0.95

    @property
    def quantity(self) -> str:
        if not self.against:
            return self.metric + f" of {self.arm}" * bool(self.arm)
        return f"{self.metric}: {self.arm} {'/' if self.compare == 'ratio' else '-'} {self.against}"

    @property
    def threshold(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        return " and ".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)


class Experiment(msgspec.Struct):
    config: Any
    seeds: int | list[int] | None = None
    ticks: int | None = None
    set: _Table = {}
    grid: _Table = {}
    arms: dict[str, _Table] = {}
    gate: list[Gate] = []
    ship: list[str] = []


def read(source: Config) -> tuple[Path | None, Experiment]:
    """An experiment and its file. A plain config is an experiment that varies nothing yet."""
    if isinstance(source, Mapping):
        return None, _checked(source, "the experiment") if _is_one(source) else Experiment(source)
    path = GATES / f"{source}.toml" if source in bundled_gates() else configs.find(source)
    if configs.is_trace(path) or not _is_one(table := configs.read(path)):
        return path, Experiment(source)
    experiment = _checked(table, str(source))
    if not isinstance(experiment.config, str):
        raise UsageError(f"{source}: config must be a bundled name, or a path from this file")
    if f"{experiment.config}.toml" not in (file.name for file in BUNDLED.glob("*.toml")):
        experiment.config = str(path.parent / Path(experiment.config.replace("\\", "/")))
    return path, experiment


def bundled_gates() -> list[str]:
    return sorted(file.stem for file in GATES.glob("*.toml"))


def parse_grid(grid: Overrides) -> dict[str, list[Any]]:
    """`KEY=A,B,C` texts as a dict. A value is TOML, and a bare word is a string."""
    if isinstance(grid, Mapping):
        return {key: _axis(key, values) for key, values in grid.items()}
    parsed: dict[str, list[Any]] = {}
    for axis in [grid] if isinstance(grid, str) else grid:
        key, equals, text = (part.strip() for part in axis.partition("="))
        if not equals or not key:
            raise UsageError("--grid takes KEY=A,B,C, as in agents.0.count=10,20,40")
        if key in parsed:
            raise UsageError(f"--grid names {key} twice; list all its values at once")
        values = parse_overrides(f"all=[{text}]")["all"]
        if not isinstance(values, list):
            values = [parse_overrides(f"one={word}")["one"] for word in text.split(",")]
        parsed[key] = _axis(key, values)
    return parsed


def _axis(key: str, given: Any) -> list[Any]:
    values = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(values, list | tuple | range) or not values:
        raise UsageError(f"the grid's {key} must be a list of one or more values")
    return list(values)


def _is_one(table: Mapping[str, Any]) -> bool:
    return any(key in table for key in ("config", "grid", "arms", "gate"))


def _checked(table: Mapping[str, Any], where: str) -> Experiment:
    table = dict(table)
    if isinstance(table.get("gate"), Mapping):
        table["gate"] = [table["gate"]]
    if isinstance(table.get("seeds"), range):
        table["seeds"] = list(table["seeds"])
    try:
        _known(table, Experiment, "")
        for gate in table["gate"] if isinstance(table.get("gate"), list) else ():
            _known(gate if isinstance(gate, Mapping) else {}, Gate, "gate.")
        if "config" not in table:
            raise UsageError('config is missing; name the model, as in config = "commons.toml"')
        experiment = msgspec.convert(table, Experiment)
        experiment.set = _flat(experiment.set)
        experiment.grid = parse_grid(_flat(experiment.grid))
        experiment.arms = {name: _flat(arm) for name, arm in experiment.arms.items()}
        for gate in experiment.gate:
            _check_gate(gate, list(experiment.arms))
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{where}: {str(error).replace('`$.', '`')}") from None
    return experiment


def _known(table: Mapping[str, Any], kind: type[msgspec.Struct], at: str) -> None:
    for key in table:
        if key not in kind.__struct_fields__:
            raise UsageError(f"unknown key '{at}{key}'; {nearest(key, kind.__struct_fields__)}")


def _flat(table: _Table) -> _Table:
    """TOML reads an unquoted `agents.0.count` as tables within tables."""

    def leaves(inner: _Table, above: str) -> Iterator[tuple[str, Any]]:
        for key, value in inner.items():
            if isinstance(value, dict) and value:
                yield from leaves(value, f"{above}{key}.")
            else:
                yield f"{above}{key}", value

    flat: _Table = {}
    for key, value in leaves(table, ""):
        if key in flat:
            raise UsageError(f"{key} is given twice")
        flat[key] = value
    return flat


def _check_gate(gate: Gate, arms: list[str]) -> None:
    if arms and not gate.arm:
        raise UsageError(f"gate.arm is missing; the choices are {', '.join(arms)}")
    for key, name in (("arm", gate.arm), ("against", gate.against)):
        if name and name not in arms:
            raise UsageError(f"gate.{key}: no arm is named {name!r}; {nearest(name, arms)}")
    if gate.against and gate.against == gate.arm:
        raise UsageError(f"the gate compares {gate.arm} with itself")
    if gate.compare == "ratio" and not gate.against:
        raise UsageError("gate.against is missing, and a ratio needs it")
    bounds = [bound for bound in (gate.at_least, gate.at_most) if bound is not None]
    if not bounds or not all(map(math.isfinite, bounds)):
        raise UsageError("a gate needs a finite threshold: at_least, at_most or both")
    if bounds != sorted(bounds):
        raise UsageError("gate.at_least is above gate.at_most, so nothing could pass")
