"""A Merkle tree over numbered pages, which rehashes only the paths above those that changed."""

from ..traces.records import digest

PAGE_BITS = 6  # 64 ids to a page
_FAN_BITS = 7


class PageTree:
    def __init__(self) -> None:
        # Two levels of branches reach a million ids. Above them, the root lists what there is.
        self._levels: list[dict[int, dict[int, bytes]]] = [{}, {}]
        self._top: dict[int, bytes] = {}
        self._changed: dict[int, bytes | None] = {}
        self._root = _combine({})

    def set(self, page: int, content: bytes | None) -> None:
        self._changed[page] = None if content is None else digest(content)

    def root(self) -> bytes:
        changed, self._changed = self._changed, {}
        if not changed:
            return self._root
        for branches in self._levels:
            touched = {number >> _FAN_BITS for number in changed}
            for number, hashed in changed.items():
                _put(branches.setdefault(number >> _FAN_BITS, {}), number, hashed)
            changed = {
                branch: _combine(branches[branch]) if branches[branch] else None
                for branch in touched
            }
            for branch in touched:
                if not branches[branch]:
                    del branches[branch]
        for number, hashed in changed.items():
            _put(self._top, number, hashed)
        self._root = _combine(self._top)
        return self._root


def _put(children: dict[int, bytes], number: int, hashed: bytes | None) -> None:
    if hashed is None:
        children.pop(number, None)
    else:
        children[number] = hashed


def _combine(children: dict[int, bytes]) -> bytes:
    """A page holds its own ids, so the children need no numbers, and an only child no new hash."""
    if len(children) == 1:
        return next(iter(children.values()))
    return digest(b"\xc1" + b"".join([children[number] for number in sorted(children)]))
