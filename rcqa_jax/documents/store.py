"""The index's file: one SQLite database of documents, their passages, and the words and meanings that find them."""

import contextlib
import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from rcqa_jax.documents.passages import Passage
from rcqa_jax.errors import InputError
from rcqa_jax.text import search

FORMAT = 1
APPLICATION = int.from_bytes(b"rcqa")
# How long one process waits for another's write.
BUSY_SECONDS = 60

# Numbers are never used twice, so one that was handed out cannot come to mean another passage.
_TABLES = (
    "documents(id INTEGER PRIMARY KEY, key BLOB UNIQUE, name BLOB, place BLOB, stamp TEXT, digest TEXT, problem TEXT)",
    "passages(id INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER, content BLOB)",
    "meanings(encoder TEXT, passage INTEGER, vector BLOB, PRIMARY KEY (passage, encoder))",
)
_PASSAGES = "SELECT passages.id, content, key, name FROM passages JOIN documents ON documents.id = document"


class Entry(NamedTuple):
    """A file's key is its real path. A text from memory has its name for a key, after a mark that starts no path."""

    key: str
    name: str
    place: str = ""  # the absolute path that it was found at, which may be a link
    stamp: str = ""  # its size and its times
    digest: str = ""
    problem: str | None = None  # why it, or a part of it, could not be read

    @classmethod
    def of_text(cls, name: str) -> "Entry":
        return cls(f"*{name}", name)

    @property
    def is_file(self) -> bool:
        return not self.key.startswith("*")


class Packed(NamedTuple):
    """A passage made ready outside a transaction, so that transactions are brief."""

    content: bytes
    headings: str
    text: str

    @classmethod
    def of(cls, passage: Passage, name: str) -> "Packed":
        headings = " ".join(search.words(" ".join([*PurePath(name).parts[-2:], *passage.headings])))
        text = " ".join(search.words(passage.text[passage.body :]))
        fields = {field: value for field, value in vars(passage).items() if field not in ("file", "number")}
        return cls(zlib.compress(json.dumps([fields, headings]).encode(), 1), headings, text)


class Store:
    """Threads may share one. It keeps SQLite's rollback journal, so that it is one file and opens read-only."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._name, self._lock = path, path or "the index", threading.RLock()
        self._meanings: tuple[object, np.ndarray, np.ndarray] | None = None
        self._connect()

    def _connect(self) -> None:
        with self._reporting():
            self._database = sqlite3.connect(
                self._path or "", BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        self._inode, self._opened = self._inode_now(), object()
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def __del__(self) -> None:
        """Temporary indexes are dropped from caches, and never closed."""
        if hasattr(self, "_database"):
            self._database.close()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextlib.contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """All that is read within it is of one moment, and all that is written lands or none does."""
        with self._lock, self._reporting():
            if self._database.in_transaction:
                yield self._database
                return
            if self._inode_now() not in (None, self._inode):  # It was deleted and built again, or replaced.
                self._database.close()
                self._connect()
            self._database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            with self._database:
                yield self._database

    def entries(self) -> dict[str, Entry]:
        with self.transaction() as database:
            rows = database.execute(
                "SELECT key, name, place, stamp, digest, problem FROM documents ORDER BY id"
            ).fetchall()
        return {_text(key): Entry(*map(_text, (key, name, place)), *rest) for key, name, place, *rest in rows}

    def put(self, entry: Entry, passages: Sequence[Packed] | None) -> None:
        """Without passages, the document keeps those that it has."""
        with self.transaction(writes=True) as database:
            (document,) = database.execute(
                "INSERT INTO documents VALUES (NULL, :key, :name, :place, :stamp, :digest, :problem) "
                "ON CONFLICT(key) DO UPDATE "
                "SET name = :name, place = :place, stamp = :stamp, digest = :digest, problem = :problem RETURNING id",
                entry._asdict() | {field: _bytes(getattr(entry, field)) for field in ("key", "name", "place")},
            ).fetchall()[0]
            if passages is not None:
                self._empty(document)
            for content, *words in passages or ():
                row = database.execute("INSERT INTO passages VALUES (NULL, ?, ?)", (document, content)).lastrowid
                search.add(database, row or 0, *words)

    def remove(self, key: str) -> bool:
        with self.transaction(writes=True) as database:
            removed = database.execute("DELETE FROM documents WHERE key = ? RETURNING id", [_bytes(key)]).fetchall()
            for (document,) in removed:
                self._empty(document)
        return bool(removed)

    def by_words(self, question: str, limit: int) -> dict[int, float]:
        """The best passages' numbers and BM25. If too few match, others fill up, since there is no better guess."""
        with self.transaction() as database:
            found = search.best_rows(database, question, limit)
            others = [
                row for (row,) in database.execute("SELECT id FROM passages LIMIT ?", [limit]) if row not in found
            ]
        return found | dict.fromkeys(others[: limit - len(found)], 0.0)

    def passages(self, numbers: Iterable[int]) -> list[Passage]:
        return [passage for number in numbers for passage in self._select("passages.id = ?", number)]

    def around(self, number: int, reach: int) -> list[Passage]:
        """A passage with its neighbours in its document."""
        same_document = "document = (SELECT document FROM passages WHERE id = ?)"
        near = number - reach, number + reach
        return self._select(f"{same_document} AND passages.id BETWEEN ? AND ? ORDER BY 1", number, *near)

    def without_meaning(self, encoder: str) -> list[int]:
        with self.transaction() as database:
            rows = database.execute(
                "SELECT id FROM passages EXCEPT SELECT passage FROM meanings WHERE encoder = ?", [encoder]
            )
            return [number for (number,) in rows]

    def put_meanings(self, encoder: str, vectors: Mapping[int, np.ndarray]) -> None:
        with self.transaction(writes=True) as database:
            database.executemany(
                "INSERT OR REPLACE INTO meanings SELECT ?, id, ? FROM passages WHERE id = ?",
                [(encoder, vector.astype("<f2").tobytes(), number) for number, vector in vectors.items()],
            )

    def meanings(self, encoder: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the passages that have one, and those as rows. They stay in memory until the file changes."""
        with self.transaction() as database:
            if not self._meanings or self._meanings[0] != (encoder, self.version()):
                rows = database.execute("SELECT passage, vector FROM meanings WHERE encoder = ?", [encoder]).fetchall()
                vectors = np.array([np.frombuffer(vector, "<f2") for _, vector in rows], np.float32)
                self._meanings = (encoder, self.version()), np.array([number for number, _ in rows], int), vectors
            return self._meanings[1:]

    def version(self) -> object:
        """It differs after any change, by this process or another."""
        with self.transaction() as database:
            return self._opened, database.execute("PRAGMA data_version").fetchone()[0], database.total_changes

    def _inode_now(self) -> int | None:
        with contextlib.suppress(OSError):
            return self._path.stat().st_ino if self._path else None
        return None

    def _select(self, condition: str, *values: int) -> list[Passage]:
        with self.transaction() as database:
            rows = database.execute(f"{_PASSAGES} WHERE {condition}", values).fetchall()
            return [
                Passage(**_unpacked(content)[0], file=_name_here(Entry(_text(key), _text(name))), number=number)
                for number, content, key, name in rows
            ]

    def _empty(self, document: int) -> None:
        gone = self._database.execute("DELETE FROM passages WHERE document = ? RETURNING id, content", [document])
        for number, content in gone.fetchall():
            fields, headings = _unpacked(content)
            search.remove(self._database, number, headings, " ".join(search.words(fields["text"][fields["body"] :])))
            self._database.execute("DELETE FROM meanings WHERE passage = ?", [number])

    def _open(self) -> None:
        def header() -> tuple[int, int, int]:
            query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            with self.transaction() as database:
                return database.execute(query).fetchone()

        with self.transaction(writes=header() == (0, 0, 0)) as database:
            if header() == (0, 0, 0):
                for table in _TABLES:
                    database.execute(f"CREATE TABLE {table}")
                database.execute("CREATE INDEX of_document ON passages(document)")
                database.execute(f"PRAGMA application_id = {APPLICATION}")
                database.execute(f"PRAGMA user_version = {FORMAT}")
                search.create(database)
            application, version, _ = header()
        if application != APPLICATION:
            raise InputError(f"{self._name} is another program's database, not an index; it was left as it is")
        if version > FORMAT:
            raise InputError(f"{self._name} was written by a newer rcqa_jax (format {version}); upgrade to open it")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, zlib.error) as error:
            problem = {
                "SQLITE_NOTADB": "is not an index; it was left as it is. `rcqa index PATH... --out FILE` makes one",
                "SQLITE_CORRUPT": "is damaged; delete it and index again",
                "SQLITE_BUSY": "is held by another process; try again when that has ended",
                "SQLITE_CANTOPEN": "cannot be opened; check that it is a file in a folder that exists",
            }.get(
                getattr(error, "sqlite_errorname", "SQLITE_CORRUPT" * isinstance(error, zlib.error)).removesuffix(
                    "_VTAB"
                )
            )
            raise InputError(f"{self._name} {problem}" if problem else f"{self._name}: {error}") from error


def _name_here(entry: Entry) -> str:
    """A file's name as it was given, if that leads to it from the current folder."""
    return entry.name if not entry.is_file or os.path.realpath(entry.name) == entry.key else entry.key


def _unpacked(content: bytes) -> tuple[dict, str]:
    return json.loads(zlib.decompress(content))


# SQLite's text cannot hold the lone surrogates that stand for a file name's stray bytes.
def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")
