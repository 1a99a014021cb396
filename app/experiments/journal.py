"""A sweep's folder, and the journal from which an interrupted sweep goes on."""

import os
from collections import Counter
from pathlib import Path
from typing import Self

import msgspec

from ...traces.errors import UsageError, WriteFailed
from ...traces.lock import Lock
from .budget import Amounts, amounts
from .experiment import Gate
from .job import Result, data_hash, usage_of
from .plan import Code, Plan, changed_code

JOURNAL, TRACES = "journal.jsonl", "traces"
TABLE, MEANS, REPORT, RECEIPT = "runs.csv", "means.csv", "report.html", "receipt.json"


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.part")
    try:
        draft.write_text(text, "utf-8", "backslashreplace", newline="")
        draft.replace(path)
    except OSError as error:
        raise WriteFailed(f"cannot write {path}: {error.strerror}") from error


class _Begun(msgspec.Struct, tag="begun"):
    cells: list[str]
    seeds: list[int]
    gates: list[Gate]
    code: Code


class Loan(msgspec.Struct, tag="loan"):
    """A run that may call an oracle is about to start, having used `before` so far."""

    run: str
    amounts: Amounts
    before: dict[str, int]
    remote: bool


class _Returned(msgspec.Struct, tag="result", omit_defaults=True):
    run: str
    result: Result
    used: dict[str, int] = {}
    forfeited: Amounts = {}


_Entry = _Begun | Loan | _Returned
_decode = msgspec.json.Decoder(_Entry).decode


class Journal:
    """It holds the folder against a second sweep until it is closed."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder, self._path = folder, folder / JOURNAL
        self.results: dict[str, Result] = {}
        self.usage: Counter[str] = Counter()  # as the oracles count it
        self.spent: Counter[str] = Counter()  # as the budgets do, with what was lost track of
        self._loans: dict[str, Loan] = {}
        self._begun: _Begun | None = None
        if not self._path.exists():
            for name in (TABLE, MEANS, REPORT, RECEIPT):
                if (folder / name).exists():
                    raise UsageError(
                        f"{folder / name} exists, and is no sweep's; name another --out"
                    )
        try:
            (folder / TRACES).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from error
        with Lock(self._path) as self._lock:
            self._read()
            design = plan.design
            begun = _Begun(
                [cell.name for cell in design.cells], design.seeds, design.gates, design.code
            )
            self._check(begun, plan)
            self._append(begun)
            for loan in list(self._loans.values()):  # a killed sweep left them open
                usage = usage_of(self.trace(loan.run))
                self.record(loan.run, Result("interrupted", usage=usage, lost=loan.remote))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def trace(self, run: str) -> Path:
        return self.folder / TRACES / f"{run}.trace"

    def lend(self, loan: Loan) -> None:
        self._append(loan)

    def record(self, run: str, result: Result) -> None:
        entry = _Returned(run, result)
        if (loan := self._loans.get(run)) and result.lost:
            entry.forfeited = loan.amounts
        elif loan:
            entry.used = dict(Counter(result.usage) - Counter(loan.before))
        self._append(entry)

    def _append(self, entry: _Entry) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(msgspec.json.encode(entry) + b"\n")
                if isinstance(entry, Loan):  # any other entry can be made again from the traces
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise WriteFailed(f"cannot write {self._path}: {error.strerror}") from error
        self._apply(entry)

    def _apply(self, entry: _Entry) -> None:
        if isinstance(entry, _Begun):
            self._begun = entry
        elif isinstance(entry, Loan):
            self._loans[entry.run] = entry
        else:
            self._loans.pop(entry.run, None)
            self.results[entry.run] = entry.result
            self.usage.update(entry.used)
            self.spent.update(amounts(entry.used) + Counter(entry.forfeited))

    def _read(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("r+b") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and number > 1:  # cut off by a crash
                    file.truncate(file.tell() - len(line))
                    break
                try:
                    self._apply(_decode(line))
                except ValueError as error:
                    raise UsageError(
                        f"{self._path}, line {number}, is not a sweep's ({error}); "
                        "name another --out"
                    ) from None

    def _check(self, now: _Begun, plan: Plan) -> None:
        """A sweep may grow. Any other change would mix unlike runs in a table, or drop some."""
        then = self._begun
        if then is None or not (self.results or any((self.folder / TRACES).glob("*.trace"))):
            return
        if not (set(then.cells) <= set(now.cells) and set(then.seeds) <= set(now.seeds)):
            raise UsageError(
                f"{self.folder} holds a sweep with other settings, ticks or seeds. Seeds, arms and "
                "grid values can be added to it; for anything else, name another --out"
            )
        if (then.gates or now.gates) and then != msgspec.structs.replace(now, code=then.code):
            raise UsageError(
                f"{self.folder} holds runs from before these gates, seeds or arms were stated; "
                "name another --out"
            )
        changed = changed_code(then.code, now.code)
        read = {item for result in self.results.values() for item in result.data_files.items()}
        for name, hashed in sorted(read):
            file = plan.loader.folder / name
            if not file.is_file() or data_hash(file.read_bytes()) != hashed:
                changed.append(name)
        if changed:
            raise UsageError(
                f"{self.folder} holds runs from before a change to {', '.join(changed)}; "
                "name another --out"
            )
