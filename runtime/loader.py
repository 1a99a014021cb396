"""Finding a model's classes by name, and naming them so that a trace can find them again.

A reference is a registered name, `file.py:Class` under the model's folder, or `module:Class`.
"""

import contextlib
import contextvars
import functools
import importlib
import importlib.util
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from blake3 import blake3

from ..traces.errors import TickworkError, UsageError
from .errors import ModelError, explained, nearest, source_line

_PACKAGE = __name__.partition(".")[0]

_importing = threading.RLock()
_in_import = contextvars.ContextVar("the model file being imported", default="")
#: The model files that were imported here, by module name: for which folder, and with what hash.
_imported: dict[str, tuple[Path, Path, str]] = {}
_local: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


@functools.cache
def registered() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group="tickwork.kinds")}


def file_hash(path: Path) -> str:
    """Line endings are left out, so that a checkout on Windows has the same hash."""
    return blake3(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


class Loader:
    """Resolves references against one folder.

    A config that the user named may load anything. A trace may name only registered kinds,
    modules that are already loaded, and files under `fence`.
    """

    def __init__(self, folder: Path, fence: Path | None = None) -> None:
        # Otherwise a replay, or each child of a check, would run the script's runs and effects too.
        if script := _in_import.get():
            raise ModelError(
                f'{script} starts a run on import; put that under `if __name__ == "__main__":`'
            )
        self.folder, self.fence = folder.resolve(), fence and fence.resolve()
        self.trusted = fence is None
        self._homes = [self.folder]  # where the model's own files lie
        self.files: dict[str, str] = {}  # the hash of each model file in use
        self._modules: dict[Path, ModuleType] = {}
        self._references: dict[object, str] = {}

    @property
    def modules(self) -> list[ModuleType]:
        return list(self._modules.values())

    def resolve(self, reference: str) -> Any:
        where, colon, name = reference.rpartition(":")
        if "<locals>" in name:
            if reference not in _local:
                raise UsageError(
                    f"{name} was defined inside a function, where no other process can find it; "
                    "move it to the top level of its file"
                )
            return _local[reference]
        if not colon:
            if reference not in registered():
                raise UsageError(
                    f"no kind is registered as {reference!r}; {nearest(reference, registered())} "
                    "(name a class of your own as file.py:Class)"
                )
            where, _, name = registered()[reference].partition(":")
            module = importlib.import_module(where)
        else:
            module = self._file(where) if where.endswith(".py") else self._module(where)
        found: Any = module
        for part in name.split("."):
            if part not in vars(found):
                classes = [
                    n
                    for n, v in vars(module).items()
                    if getattr(v, "__module__", "") == module.__name__
                ]
                raise UsageError(f"{where} has no {name}; {nearest(name, classes)}")
            found = vars(found)[part]
        self._references.setdefault(found, reference if not colon else self._describe(found))
        return found

    def reference(self, thing: Any) -> str:
        if thing not in self._references:
            self._references[thing] = self._describe(thing)
        return self._references[thing]

    def _describe(self, thing: Any) -> str:
        module = sys.modules.get(thing.__module__)
        ours = [
            path for path, loaded in self._modules.items() if loaded.__name__ == thing.__module__
        ]
        path = ours[0] if ours else self._own_file(module)
        if "<locals>" in thing.__qualname__:
            _local[f"{thing.__module__}:{thing.__qualname__}"] = thing
            path = None
        if path is None:
            return f"{thing.__module__}:{thing.__qualname__}"
        relative = _relative(path, self.folder)
        self.files.setdefault(relative, file_hash(path))
        return f"{relative}:{thing.__qualname__}"

    def _own_file(self, module: ModuleType | None) -> Path | None:
        """The module's file, if it is a model file under the folder and not an installed one."""
        file = getattr(module, "__file__", None)
        if module is None or not file or module.__name__.partition(".")[0] == _PACKAGE:
            return None
        path = Path(file).resolve()
        installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(
            Path(sys.base_prefix) / "lib"
        )
        return (
            path
            if path.suffix == ".py" and path.is_file() and self._is_home(path) and not installed
            else None
        )

    def _is_home(self, path: Path) -> bool:
        return any(path.is_relative_to(home) for home in self._homes)

    def _module(self, name: str) -> ModuleType:
        if name in sys.modules:
            return sys.modules[name]
        packages = {target.partition(":")[0].partition(".")[0] for target in registered().values()}
        parts = name.split(".")
        if not (self.trusted or (parts[0] in packages and "__main__" not in parts)):
            raise UsageError(
                f"the trace needs module {name}, and a trace may not import installed code: "
                "import it first and use the Python call, or register its kinds as entry points"
            )
        with self._imports(name):
            return importlib.import_module(name)

    def _file(self, relative: str) -> ModuleType:
        path = (self.folder / relative.replace("\\", "/")).resolve()
        if self.fence and not path.is_relative_to(self.fence):
            raise UsageError(
                f"the trace names {relative}, which is outside {self.fence}; see --code"
            )
        if not path.is_file():
            hint = "" if self.trusted else "; run from the model's folder, or name it with --code"
            raise UsageError(f"no model file {relative} in {self.folder}{hint}")
        if path not in self._modules:
            self._homes.append(path.parent)
            with self._imports(relative):
                self._modules[path] = _loaded_from(path) or self._execute(path)
        return self._modules[path]

    def _execute(self, path: Path) -> ModuleType:
        """Import under the file's own name if it is free, so that its siblings share it."""
        inside = path.is_relative_to(self.folder)
        if inside and (path.parent / "__init__.py").exists() and path.parent != self.folder:
            return importlib.import_module(
                ".".join(path.relative_to(self.folder).with_suffix("").parts)
            )
        name = path.stem
        if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
            name = f"model_{blake3(bytes(path)).hexdigest(8)}"
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(path.parent))
        try:
            # From the source: bytecode is cached by the second, and misses a quick edit.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
        return module

    @contextlib.contextmanager
    def _imports(self, what: str) -> Iterator[None]:
        """Import from the folder, and not from another model's files or from since-edited ones."""
        with _importing:
            if any(
                folder != self.folder or not path.is_file() or file_hash(path) != was
                for folder, path, was in _imported.values()
            ):
                for name in _imported:
                    sys.modules.pop(name, None)
                _imported.clear()
            before, cached = set(sys.modules), sys.dont_write_bytecode
            sys.path.insert(0, str(self.folder))
            sys.dont_write_bytecode = True
            importlib.invalidate_caches()
            outer = _in_import.set(what)
            try:
                yield
            except TickworkError:
                raise
            except (Exception, SystemExit) as error:
                raise ModelError(
                    f"{what} failed to load: {explained(error)}{source_line(error)}"
                ) from error
            finally:
                _in_import.reset(outer)
                sys.dont_write_bytecode = cached
                sys.path.remove(str(self.folder))
                for name in sys.modules.keys() - before:
                    if path := self._own_file(sys.modules[name]):
                        _imported[name] = self.folder, path, file_hash(path)
            for name, (_, path, hashed) in sorted(_imported.items()):
                self.files[_relative(path, self.folder)] = hashed
                if name in sys.modules:
                    self._modules.setdefault(path, sys.modules[name])


def _loaded_from(path: Path) -> ModuleType | None:
    for module in reversed(list(sys.modules.values())):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(path.name) and Path(file).resolve() == path:
            return module
    return None


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()
