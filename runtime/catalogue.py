"""The classes that one colony has used, by the names under which they are stored."""

import sys
from collections.abc import Iterable
from typing import Any

from ..traces.errors import UsageError
from .errors import ModelError
from .loader import Loader
from .schema import fields_of
from .values import Reply, Value


class Catalogue:
    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self._classes: dict[str, type] = {Reply.__name__: Reply}

    def add(self, cls: type) -> None:
        known = self._classes.get(cls.__name__)
        if known is not cls:
            if known is not None:
                raise ModelError(
                    f"two classes are named {cls.__name__} ({self.loader.reference(known)} and "
                    f"{self.loader.reference(cls)}), and a trace knows them by name; rename one"
                )
            fields_of(cls)
            self.loader.reference(cls)
            self._classes[cls.__name__] = cls

    def add_all(self, classes: Iterable[type]) -> None:
        for cls in dict.fromkeys(classes):
            self.add(cls)

    def find(self, name: str) -> Any:
        """A class that was used, or a value's class that stands in a file beside one."""
        if name not in self._classes:
            modules = [sys.modules.get(cls.__module__) for cls in self._classes.values()]
            for module in [*self.loader.modules, *modules]:
                found = getattr(module, name, None)
                if isinstance(found, type) and issubclass(found, Value) and found.__name__ == name:
                    self.add(found)
                    break
            else:
                raise UsageError(f"the model's files have no class {name}")
        return self._classes[name]

    @property
    def names(self) -> list[str]:
        return list(self._classes)

    def describe(self, names: list[str]) -> dict[str, tuple[str, str]]:
        """Where each of these classes lives, and its fields."""
        classes = {name: self._classes[name] for name in names}
        return {n: (self.loader.reference(c), fields_of(c).describe()) for n, c in classes.items()}

    def restore(self, described: dict[str, tuple[str, str]]) -> None:
        """Load the classes of a snapshot, and refuse any whose fields are not as they were."""
        for name, (reference, fields) in described.items():
            cls = self.loader.resolve(reference)
            if not (
                isinstance(cls, type) and hasattr(cls, "__struct_fields__") and cls.__name__ == name
            ):
                raise UsageError(f"the trace needs class {name}, and {reference} is something else")
            if (now := fields_of(cls).describe()) != fields:
                raise UsageError(
                    f"{name} was recorded with the fields ({fields}) and now has ({now}); "
                    "use the code that made the trace"
                )
            self.add(cls)
