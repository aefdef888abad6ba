"""Searching by words, with SQLite's FTS5 and its BM25. A question gives quoted terms, and is never a query."""

import re
import sqlite3
import unicodedata
from collections.abc import Sequence

from rcqa_jax.text.normalising import normalise

# Questions are full of these and prose is not, so BM25 would take them for rare and telling.
STOP_WORDS = frozenset(
    "a about am an and are as at be been by can could did do does for from had has have how i if in is it its me my of "  # noqa: SIM905
    "on or s should that the there this to was we were what when where which who whom whose why will with would you "
    "your".split()
)
MAX_TERMS = 32
# FTS5 gives no weight to a word that half of the rows hold, which among two rows is every word. Blanks prevent that.
BLANK_ROWS = 8
# A word in the headings counts this much, against one in the text.
HEADING_WEIGHT = 2.0
# To bound a search's time: only so many rows are ranked, those with the rarest terms, and so common a term is left out.
MAX_CANDIDATES, COMMON = 3_000, 12_000

_WORD = re.compile(r"[^\W_]+")
# Scripts without spaces are searched a character at a time.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")


def words(text: str) -> list[str]:
    """As they are searched. An index stores what this gives, so a change here is a new format of it."""
    text = normalise(text, splits_dashes=False).text.lower()
    return _WORD.findall(text if text.isascii() else _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text)))


def terms(question: str) -> list[str]:
    every = list(dict.fromkeys(words(question)))
    return ([word for word in every if word not in STOP_WORDS] or every)[:MAX_TERMS]


def create(database: sqlite3.Connection) -> None:
    """The table `words`, which keeps no copy of its text. Its real rows have positive numbers."""
    database.execute("CREATE VIRTUAL TABLE words USING fts5(headings, text, content='', tokenize='porter unicode61')")
    database.executemany("INSERT INTO words(rowid, text) VALUES (?, '')", [(-1 - n,) for n in range(BLANK_ROWS)])


def add(database: sqlite3.Connection, row: int, headings: str, text: str) -> None:
    database.execute("INSERT INTO words(rowid, headings, text) VALUES (?, ?, ?)", (row, headings, text))


def remove(database: sqlite3.Connection, row: int, headings: str, text: str) -> None:
    """It needs the very words that were added."""
    database.execute(
        "INSERT INTO words(words, rowid, headings, text) VALUES ('delete', ?, ?, ?)", (row, headings, text)
    )


def best_rows(database: sqlite3.Connection, question: str, limit: int) -> dict[int, float]:
    """Rows that share a term with the question, with their BM25, best first."""
    holders = "SELECT rowid FROM words WHERE words MATCH ? LIMIT ?"
    quoted = [f'"{term}"' for term in terms(question)]
    counts = {
        term: database.execute(f"SELECT count(*) FROM ({holders})", (term, COMMON)).fetchone()[0] for term in quoted
    }
    found = sorted(filter(counts.get, quoted), key=counts.__getitem__)
    if not found:
        return {}
    telling = [term for term in found if counts[term] < COMMON] or found[:2]
    rarest = [term for n, term in enumerate(telling, 1) if sum(map(counts.__getitem__, telling[:n])) <= MAX_CANDIDATES]
    # Where no term is rare, the rows with the two rarest are few.
    for narrowed in [" OR ".join(rarest)] if rarest else [" AND ".join(telling[:2]), telling[0]]:
        ranked = database.execute(
            f"SELECT rowid, -bm25(words, ?, 1) AS score FROM words WHERE words MATCH ? AND +rowid IN ({holders}) "
            "ORDER BY score DESC, rowid LIMIT ?",
            (HEADING_WEIGHT, " OR ".join(telling), narrowed, COMMON, limit),
        ).fetchall()
        if ranked:
            break
    return dict(ranked)


class Texts:
    """A few texts in memory, to be ranked for many questions."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._database, self._count = sqlite3.connect(":memory:", check_same_thread=False), len(texts)
        create(self._database)
        for row, text in enumerate(texts, 1):
            add(self._database, row, "", " ".join(words(text)))

    def __del__(self) -> None:
        self._database.close()

    def scores(self, question: str) -> list[float]:
        found = best_rows(self._database, question, self._count)
        return [found.get(row + 1, 0.0) for row in range(self._count)]
