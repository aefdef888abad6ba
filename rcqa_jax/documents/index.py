"""An index of people's documents, which is kept up to date and searched in place of reading them all."""

import dataclasses
import hashlib
import io
import logging
import os
import stat
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from tqdm.auto import tqdm

from rcqa_jax.documents import formats
from rcqa_jax.documents.passages import passages
from rcqa_jax.documents.prose import Document
from rcqa_jax.documents.store import Entry, Packed, Store
from rcqa_jax.documents.walk import LeftOut, documents_under
from rcqa_jax.errors import InputError, UnreadableError
from rcqa_jax.text.encoding import check_encoding

PathName = str | os.PathLike[str]

# Raise it when a format is read differently, so that an update reads every file again.
READING = 1
# The most work that is lost if an update is killed.
SECONDS_BETWEEN_SAVES = 1.0
# A file that changed this recently may change again without its time showing it.
UNSETTLED_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Changes:
    """What an update did, in documents."""

    read: int = 0
    unchanged: int = 0
    forgotten: int = 0
    left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)


class Index:
    """Opens the file, or creates it. Without one it is temporary. Threads may share it, and processes its file."""

    def __init__(self, path: PathName | None = None) -> None:
        self._store = Store(None if path is None else Path(path).expanduser().absolute())
        self._reported: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def names(self) -> list[str]:
        """Of the documents that can be searched."""
        return [entry.name for entry in self._store.entries().values() if _has_text(entry)]

    def add(self, name: str, text: str | bytes) -> None:
        """Adds a text, or a file's bytes, in place of any of that name. The name's suffix gives the format."""
        if not isinstance(name, str) or not isinstance(text, str | bytes):
            raise TypeError("add takes a name and a text, or a name and a file's bytes")
        try:
            document = (
                formats.read_text(text, name)
                if isinstance(text, str)
                else formats.read_document(io.BytesIO(text), name)
            )
        except UnreadableError as error:
            raise InputError(f"{name}: {error}") from None
        packed = _packed(document, name)
        self._store.put(Entry.of_text(name)._replace(problem=document.lacks if packed else formats.NO_TEXT), packed)

    def remove(self, name: PathName) -> None:
        """Forgets a text that was added, or a file."""
        if not self._store.remove(Entry.of_text(str(name)).key) and not self._store.remove(os.path.realpath(name)):
            raise InputError(f"the index holds nothing named {name}")

    def update(
        self, paths: PathName | Iterable[PathName], *, encoding: str = "utf-8", progress: bool = False
    ) -> Changes:
        """Reads the files that are new or changed under these paths, and forgets every file that no longer exists."""
        check_encoding(encoding)
        named = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        known, changes, left_out = self._store.entries(), Changes(), LeftOut()
        for path in named:
            if _is_gone(path) and not any(Path(key).is_relative_to(os.path.realpath(path)) for key in known):
                raise InputError(f"{path} does not exist")
        gone = [key for key, entry in known.items() if entry.is_file and _has_left(entry)]
        changes.forgotten = sum(map(self._store.remove, gone))

        listed: dict[str, Path] = {}
        for path in named:
            for file in documents_under(path, left_out) if path.is_dir() else [] if _is_gone(path) else [path]:
                listed.setdefault(os.path.realpath(file), file)
        pending, saved = list[tuple[Entry, list[Packed] | None]](), time.monotonic()
        bar = tqdm(listed.items(), "indexing", unit=" files", delay=1, leave=False, disable=None) if progress else None
        for key, file in bar or listed.items():
            # What was read stays as it is under another encoding, unless it is named together with one.
            old = known[key] if key in known and (encoding == "utf-8" or file not in named) else Entry(key, "")
            entry, packed = _looked_at(file, old, encoding)
            if entry.problem:
                left_out[entry.problem.partition(";")[0]].append(str(file))
            changes.read += bool(packed)
            changes.unchanged += packed is None and _has_text(entry)
            if entry != known.get(key):
                pending.append((entry, packed))
            if time.monotonic() > saved + SECONDS_BETWEEN_SAVES:
                self._save(pending)
                pending, saved = [], time.monotonic()
        self._save(pending)

        changes.left_out = dict(left_out)
        if (lines := left_out.lines()) and lines != self._reported:
            log.warning("Skipped %d: %s.", sum(map(len, left_out.values())), "; ".join(lines))
        self._reported = lines
        return changes

    def _save(self, pending: Sequence[tuple[Entry, list[Packed] | None]]) -> None:
        if pending:
            with self._store.transaction(writes=True):
                for entry, packed in pending:
                    self._store.put(entry, packed)


def store_of(index: Index) -> Store:
    """For the rest of the package. It is no part of the public class."""
    return index._store


def refuse_if_empty(index: Index, paths: Sequence[PathName]) -> None:
    """With the advice for a file that was named."""
    if not index.names():
        entries = store_of(index).entries()
        named = (entries[key] for path in paths if (key := os.path.realpath(Path(path).expanduser())) in entries)
        problems = [f"{entry.name}: {entry.problem}" for entry in named]
        if problems and all(problem.endswith(formats.NO_TEXT) for problem in problems):  # as an empty string is read
            return
        raise InputError(
            "\n".join(problems) or f"{', '.join(map(str, paths)) or 'the list'} holds no document that can be read"
        )


def _looked_at(file: Path, old: Entry, encoding: str) -> tuple[Entry, list[Packed] | None]:
    """The file's entry as it is now, with its passages if they are not those that the index has."""
    entry = old._replace(name=str(file), place=str(file.absolute()))
    try:
        status = file.stat()
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {READING}"
        if stamp == old.stamp:
            return entry, None
        if stat.S_ISREG(status.st_mode) and status.st_size > formats.MAX_BYTES:
            raise formats.too_large()
        if not stat.S_ISREG(status.st_mode) and not str(file).startswith("/dev/"):  # as a shell's <(...) is named
            raise UnreadableError(formats.OTHER_KIND)
        with file.open("rb") as stream:
            content = stream.read(status.st_size or formats.MAX_TEXT_BYTES + 1)
        is_settled = time.time() > status.st_ctime + UNSETTLED_SECONDS
        digest = f"{hashlib.sha256(content).hexdigest()} {READING}"
        entry = entry._replace(stamp=stamp * is_settled, digest=digest)
        if digest == old.digest:
            return entry, None
        document = formats.read_document(io.BytesIO(content), file.name, encoding)
        packed = _packed(document, str(file))
        return entry._replace(problem=document.lacks if packed else formats.NO_TEXT), packed
    except UnreadableError as error:
        if error.reason.startswith(f"{formats.OTHER_ENCODING} "):  # The next update may name the right one.
            entry = entry._replace(stamp="", digest="")
        return entry._replace(problem=str(error).encode(errors="replace").decode()), []
    except OSError as error:
        problem = "broken link" if isinstance(error, FileNotFoundError) else f"unreadable; {error.strerror}"
        return entry._replace(stamp="", digest="", problem=problem), []


def _packed(document: Document, name: str) -> list[Packed]:
    return [Packed.of(passage, name) for passage in passages(document)]


def _has_text(entry: Entry) -> bool:
    return entry.problem in (None, formats.PARTLY_SCANNED)


def _has_left(entry: Entry) -> bool:
    """Also if the link that led to it was removed, or leads elsewhere now."""
    return _is_gone(Path(entry.key)) or os.path.realpath(entry.place) != entry.key


def _is_gone(path: Path) -> bool:
    """What cannot be looked at may still be there."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
