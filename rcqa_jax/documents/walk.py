"""Lists the documents under a folder, and says what it passes over."""

import collections
import os
from collections.abc import Iterator
from pathlib import Path

from rcqa_jax.documents.formats import OTHER_KIND, may_be_document
from rcqa_jax.errors import first_few


class LeftOut(collections.defaultdict[str, list[str]]):
    """The names of what was not read, by the reason."""

    def __init__(self) -> None:
        super().__init__(list)

    def lines(self) -> list[str]:
        return [f"{len(names):,} {reason} ({first_few(names)})" for reason, names in sorted(self.items())]


def documents_under(folder: Path, left_out: LeftOut) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        left_out["unreadable folder"].append(error.filename)

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        entered = []
        for name in sorted(folders) + sorted(names):
            path = Path(parent, name)
            if name.startswith("."):
                left_out["hidden"].append(str(path))
            elif name in folders and os.path.islink(path):  # noqa: PTH114  # Path raises where it may not look.
                left_out["linked folder, which is read only if you name it"].append(str(path))
            elif name in folders:
                entered.append(name)
            elif may_be_document(name):
                yield path
            else:
                left_out[OTHER_KIND].append(str(path))
        folders[:] = entered
