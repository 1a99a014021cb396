"""An experiment, checked and laid out as cells and seeds before anything runs."""

import functools
import itertools
import json
import math
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from blake3 import blake3

from ...runtime.loader import Loader
from ...runtime.oracle_config import ENDPOINT_KEYS, is_endpoint_key, split_key, tables
from ...runtime.scenario import Scenario, whole_number
from ...traces.encoding import pack
from ...traces.errors import UsageError
from ...traces.records import Admitted
from .. import cluster, provenance
from ..config import BUNDLED, Config, Overrides, PathLike, load, parse_overrides
from .experiment import Experiment, Gate, parse_grid, read

MAX_RUNS = 200_000
MAX_CELLS = 10_000


class Cell(msgspec.Struct, omit_defaults=True, dict=True):
    """One arm at one point of the grid. It is run once with each seed."""

    config: dict[str, Any]  # resolved, and without a seed
    arm: str = ""
    settings: dict[str, Any] = {}  # the point of the grid
    schedule: dict[int, list[Admitted]] = {}  # players' actions, if the config is a trace

    @property
    def label(self) -> str:
        return label_of(self.arm, self.settings)

    @functools.cached_property
    def name(self) -> str:
        """It changes with anything that could change an outcome, and not with a budget."""
        config = {key: value for key, value in self.config.items() if not key.startswith("oracle")}
        for at, table in tables(self.config):
            config[at] = {key: value for key, value in table.items() if key not in ENDPOINT_KEYS}
        words = re.findall(
            r"[A-Za-z0-9.]+", " ".join([self.arm, *map(spell, self.settings.values())])
        )
        hashed = blake3(pack((self.label, config, self.schedule))).hexdigest(5)
        return "-".join(filter(None, ("-".join(words)[:40].strip(".-"), hashed)))


class Code(msgspec.Struct):
    """Which code a sweep runs."""

    commit: str | None
    dirty: bool
    source_hash: str
    versions: dict[str, str]
    model_folder: str
    model_files: dict[str, str]
    packages: dict[str, str]  # the hash of each other package that defines a kind


class Design(msgspec.Struct):
    """All that decides a sweep's results. It holds no secrets, and no absolute paths."""

    name: str
    seeds: list[int]
    cells: list[Cell]
    gates: list[Gate]
    code: Code


class Slot(NamedTuple):
    """One run's place in a design."""

    seed: int
    cell: int
    name: str


class Plan(NamedTuple):
    """A design, with what it takes to run it from here."""

    design: Design
    loader: Loader
    endpoints: list[dict[str, Any]]  # for each cell, the oracles' keys that the user gave
    commands: list[str]  # for each cell, the command that runs it alone, less the seed
    ship: list[str] = []

    @property
    def slots(self) -> list[Slot]:
        return [
            Slot(seed, number, f"{cell.name}-seed-{seed}")
            for seed in self.design.seeds
            for number, cell in enumerate(self.design.cells)
        ]


def plan(
    source: Config,
    seeds: int | Iterable[int] | None,
    ticks: int | None,
    overrides: Overrides,
    grid: Overrides,
    ship: Iterable[str],
    code: PathLike | None,
) -> Plan:
    file, experiment = read(source)
    name = file.stem if file else "sweep"
    fixed, axes = parse_overrides(overrides), parse_grid(grid)
    if experiment.gate and (
        (seeds, ticks) != (None, None) or axes or not all(map(is_endpoint_key, fixed))
    ):
        raise UsageError(
            f"{name} states a gate, so its seeds, ticks and settings are those in the file; "
            "copy it to vary them"
        )
    experiment.set = _without(experiment.set, axes) | fixed
    experiment.grid = _without(experiment.grid, fixed) | axes
    experiment.ticks = experiment.ticks if ticks is None else ticks
    numbers = _seeds(experiment.seeds if seeds is None else seeds)
    if experiment.gate and len(numbers) < 2:
        raise UsageError(f"{name}: a gate needs 2 seeds or more, to have an interval")
    _check_size(experiment, len(numbers))

    cells, scenarios, commands = [], [], []
    for point in _points(experiment.grid):
        for arm, changes in (experiment.arms or {"": {}}).items():
            settings = experiment.set | changes | point
            try:
                loaded = load(experiment.config, None, experiment.ticks, settings, code)
            except UsageError as error:
                where = label_of(arm, _public(point))
                raise UsageError(f"with {where}: {error}" if where else str(error)) from error
            cells.append(_cell(loaded.scenario, arm, _public(point)))
            scenarios.append(loaded.scenario)
            commands.append(_command(experiment, _public(settings), code))
    if len({cell.label for cell in cells}) < len(cells):
        raise UsageError("the grid lists a value twice")
    design = Design(name, numbers, cells, experiment.gate, describe_code(scenarios))
    if file and not design.code.model_files and not file.is_relative_to(BUNDLED):
        # The model is a bundled one, which the source hash names. The user's work is this file.
        commit, dirty = provenance.commit_of(file.resolve().parent, [file.name])
        if commit:
            design.code.commit, design.code.dirty = commit, dirty
    endpoints = [scenario.endpoints.named() for scenario in scenarios]
    loader = scenarios[0].loader
    return Plan(design, loader, endpoints, commands, _matches([*experiment.ship, *ship], loader))


def describe_code(scenarios: list[Scenario]) -> Code:
    """Afterwards, the first scenario's loader knows the files of them all."""
    first = scenarios[0]
    for scenario in scenarios:
        first.loader.files.update(scenario.loader.files)
    made = provenance.describe(first)
    packages = cluster.fingerprint(name for s in scenarios for name in cluster.packages_of(s))
    del packages[cluster.OURS]
    return Code(
        made.commit,
        made.dirty,
        made.source_hash,
        made.versions,
        made.model_folder,
        made.model_files,
        packages,
    )


def changed_code(then: Code, now: Code) -> list[str]:
    before, after = then.model_files | then.packages, now.model_files | now.packages
    changed = [name for name in before if after.get(name) != before[name]]
    return changed + ["Tickwork itself"] * (then.source_hash != now.source_hash)


def spell(value: Any, inner: bool = False) -> str:
    """A value as `--set` reads it."""
    if isinstance(value, str):
        bare = not inner and parse_overrides(f"key={value}") == {"key": value}
        return value if bare else json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, list):
        return f"[{', '.join(spell(item, True) for item in value)}]"
    if isinstance(value, dict):
        pairs = (f"{spell(str(key), True)} = {spell(item, True)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return str(value).lower()


def spell_point(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={spell(value)}" for key, value in settings.items())


def label_of(arm: str, settings: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, (arm, spell_point(settings))))


def spell_run(seed: int, label: str) -> str:
    return f"seed {seed}" + f" of {label}" * bool(label)


def _without(table: dict[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}


def _seeds(given: int | Iterable[int] | None) -> list[int]:
    if given is None:
        raise UsageError("say how many seeds to run: --seeds N, or seeds = N in an experiment file")
    if not isinstance(given, Iterable):
        return list(range(whole_number("seeds", given, 1, MAX_RUNS)))
    seeds = [
        whole_number("a seed", seed, 0, (1 << 64) - 1)
        for seed in itertools.islice(given, MAX_RUNS + 1)
    ]
    if not seeds or len(set(seeds)) < len(seeds):
        raise UsageError("seeds must list one or more seeds, and none twice")
    return sorted(seeds)


def _check_size(experiment: Experiment, seeds: int) -> None:
    for table in (experiment.set, experiment.grid, *experiment.arms.values()):
        if "seed" in table:
            raise UsageError("a sweep gives each run its seed; list them with seeds")
        if "ticks" in table and experiment.ticks is not None:
            raise UsageError("ticks is given both for the whole sweep and as a setting; drop one")
    for arm, table in {"the fixed settings": experiment.set, **experiment.arms}.items():
        if both := [key for key in table if key in experiment.grid]:
            raise UsageError(f"{both[0]} is both in the grid and in {arm}; drop one")
    cells = math.prod(map(len, experiment.grid.values())) * max(len(experiment.arms), 1)
    if cells > MAX_CELLS or cells * seeds > MAX_RUNS:
        raise UsageError(
            f"{cells:,} cells by {seeds:,} seeds is past the limit of {MAX_CELLS:,} cells and "
            f"{MAX_RUNS:,} runs; split the sweep"
        )


def _points(grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _cell(scenario: Scenario, arm: str, point: dict[str, Any]) -> Cell:
    return Cell(_without(scenario.resolved(), {"seed": 0}), arm, point, scenario.planned)


def _public(settings: dict[str, Any]) -> dict[str, Any]:
    """As plain data, and with no password in an oracle's address."""

    def shown(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: shown(f"{key}.{name}", item) for name, item in value.items()}
        if (split_key(key) or ("", ""))[1] == "base_url":
            return re.sub(r"//.*@", "//", str(value))
        if isinstance(value, type):
            return value.__name__
        return msgspec.to_builtins(
            value, enc_hook=lambda item: getattr(item, "tolist", item.__str__)()
        )

    return {key: shown(key, value) for key, value in settings.items()}


def _command(experiment: Experiment, settings: dict[str, Any], code: PathLike | None) -> str:
    if isinstance(experiment.config, Mapping):
        return ""
    words = ["tickwork", "run", os.fspath(experiment.config)]
    words += ["--ticks", str(experiment.ticks)] * (experiment.ticks is not None)
    words += [word for key in settings for word in ("--set", f"{key}={spell(settings[key])}")]
    return shlex.join(words + (["--code", os.fspath(code)] if code else []))


def _matches(patterns: list[str], loader: Loader) -> list[str]:
    found = []
    for pattern in patterns:
        if (
            not Path(pattern).name
            or Path(pattern).is_absolute()
            or re.search(r"[^/]\*\*|\*\*[^/]", pattern)
        ):
            raise UsageError(
                f"ship takes files under the model's folder, as in data/*.csv, not {pattern!r}"
            )
        places = [inner for p in loader.folder.glob(pattern) for inner in (p, *p.rglob("*"))]
        if not (files := [path for path in places if path.is_file()]):
            raise UsageError(f"ship: no file in {loader.folder} matches {pattern}")
        found += [path.relative_to(loader.folder).as_posix() for path in files]
    return found
