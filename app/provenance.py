"""Which code made a run, and finding that code again."""

import functools
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np
from blake3 import blake3

from .. import __version__
from ..runtime.loader import Loader, file_hash
from ..runtime.scenario import Scenario
from ..traces.errors import UsageError
from ..traces.reader import Trace
from ..traces.records import FORMAT, Provenance

_PACKAGE = Path(__file__).resolve().parent.parent
_SOURCE = ("traces", "runtime", "agents", "world")


def describe(scenario: Scenario) -> Provenance:
    loader, config = scenario.loader, scenario.resolved()
    commit, dirty = commit_of(loader.folder if loader.files else _PACKAGE, loader.files)
    return Provenance(
        format=FORMAT,
        seed=scenario.seed,
        config=config,
        systems=[
            f"{s.phase.name} {s.priority} {s.name}"
            for s in scenario.schedule.systems
            if scenario.systems[s.name]
        ],
        versions={
            "tickwork": __version__,
            "python": platform.python_version(),
            **_library_versions(),
        },
        behaviours={
            loader.reference(kind): kind.behaviour
            for kind in scenario.kinds
            if kind.behaviour is not None
        },
        commit=commit,
        dirty=dirty,
        source_hash=source_hash(),
        model_files=dict(sorted(loader.files.items())),
        model_folder=loader.folder.relative_to(code_root(loader)).as_posix(),
    )


def code_root(loader: Loader) -> Path:
    """The current folder if it holds the whole model, or else the smallest one that does."""
    folders = [loader.folder, *((loader.folder / file).resolve().parent for file in loader.files)]
    top, here = Path(os.path.commonpath(folders)), Path.cwd().resolve()
    return here if top.is_relative_to(here) else top


class Made(Protocol):
    """A trace, or a service's account of one."""

    path: Path

    @property
    def provenance(self) -> Provenance: ...


def loader_for(trace: Made, code: str | os.PathLike[str] | None) -> Loader:
    """A loader for the trace's model, held to `code` or the current folder.

    It has the rules of at least one of the trace's epochs.
    """
    loader, errors = find_code(trace, code), []
    for provenance in _provenances(trace):
        try:
            check_behaviours(trace.path, provenance, loader)
            return loader
        except UsageError as error:
            errors.append(error)
    raise errors[0]


def _provenances(trace: Made) -> list[Provenance]:
    """The latest first."""
    if isinstance(trace, Trace):
        return [epoch.provenance for epoch in reversed(trace.epochs)]
    return [trace.provenance]


def find_code(trace: Made, code: str | os.PathLike[str] | None) -> Loader:
    """As `loader_for`, whatever has become of the rules."""
    provenance, made = trace.provenance, _provenances(trace)
    fence = Path(code or Path.cwd()).resolve()
    if not fence.is_dir():
        raise UsageError(f"--code {code}: no such folder")
    folders = [*(fence / each.model_folder for each in made), fence, trace.path.resolve().parent]
    places = [
        (folder, fence)
        for folder in folders
        if folder.resolve().is_relative_to(fence) and folder.is_dir()
    ]
    if code is None and (script := getattr(sys.modules["__main__"], "__file__", None)):
        beside = Path(script).resolve()
        if beside.name in provenance.model_files:  # the script that is running made this trace
            places.insert(0, (beside.parent, beside.parent))

    def fit(place: tuple[Path, Path], each: Provenance) -> int:
        files = {place[0] / file: was for file, was in each.model_files.items()}
        return sum(1 + (file_hash(f) == was) for f, was in files.items() if _may_read(f, place[1]))

    return Loader(*max(places, key=lambda place: [fit(place, each) for each in made]))


def check_behaviours(path: Path, provenance: Provenance, loader: Loader) -> None:
    for reference, needed in provenance.behaviours.items():
        if (found := getattr(loader.resolve(reference), "behaviour", None)) != needed:
            raise UsageError(
                f"{path} needs version {needed} of the rules of {reference}, and this is "
                f"version {found}; it was made with Tickwork {provenance.versions['tickwork']}"
            )


def changed_code(provenance: Provenance, loader: Loader) -> list[str]:
    """What differs from the code that made the trace."""
    files = {file: loader.folder / file for file in provenance.model_files}
    changed = [
        file
        for file, path in files.items()
        if not _may_read(path, loader.fence) or file_hash(path) != provenance.model_files[file]
    ]
    return changed + ["Tickwork itself"] * (provenance.source_hash != source_hash())


def _may_read(path: Path, fence: Path | None) -> bool:
    return path.is_file() and (fence is None or path.resolve().is_relative_to(fence))


@functools.cache
def source_hash() -> str:
    """Of all of Tickwork's own code that can reach an outcome."""
    files = {
        f.relative_to(_PACKAGE).as_posix(): f
        for folder in _SOURCE
        for f in (_PACKAGE / folder).rglob("*.py")
    }
    return blake3(
        "".join(f"{name} {file_hash(files[name])}\n" for name in sorted(files)).encode()
    ).hexdigest()


@functools.cache
def _library_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"numpy": np.__version__, "numba": version("numba")}


def commit_of(folder: Path, files: Iterable[str] = ()) -> tuple[str | None, bool]:
    """The folder's commit, and whether the tree differs from it or it lacks one of `files`."""
    # An installed Tickwork may lie inside someone else's repository, whose commit is not its own.
    above = () if folder == _PACKAGE else folder.parents
    if not any((place / ".git").exists() for place in (folder, *above)):
        return None, False

    def git(*args: str) -> str | None:
        try:
            done = subprocess.run(["git", *args], cwd=folder, capture_output=True, timeout=10)
        except (OSError, subprocess.SubprocessError):
            return None
        return None if done.returncode else done.stdout.decode(errors="replace")

    described = git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    if described is None:
        return None, False
    commit, _, dirty = described.strip().partition("-")
    untracked = bool(files) and git("ls-files", "--error-unmatch", "--", *files) is None
    return commit, bool(dirty) or untracked
