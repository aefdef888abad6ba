"""What every format is read into: blocks of prose whose pieces know their place in the source."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

# Below any heading that a format marks: a term in a list of definitions, or a question on a line of its own.
MINOR_HEADING = 9
# A table with a longer cell lays out a page, and holds no records.
MAX_CELL_WORDS = 120
# How far ahead a parser's text is looked for. Markup that is longer than this must be skipped explicitly.
REACH = 5_000
# A single word is found nearly anywhere, so it is not looked for far.
WORD_REACH = 100

_COLUMN_NAME = re.compile(r"\D{1,40}|(?:19|20)\d\d")
# Beside a single other column, what is not in sentence case is more likely a value.
_SECOND_OF_TWO = re.compile(r"[^\W\d_]+(?: [a-z(][^\d\s]*){0,2}")


class Piece(NamedTuple):
    """Text that stands for source[start:end]. Without a place it is a label or a space, and is in no answer."""

    text: str
    start: int | None = None
    end: int | None = None

    @classmethod
    def at(cls, source: str, start: int, end: int) -> "Piece":
        return cls(source[start:end], start, end)


class Block(NamedTuple):
    """A paragraph, a list's item or a table's row; or a heading, whose level counts from 1."""

    pieces: Sequence[Piece]
    level: int = 0

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


class Document(NamedTuple):
    """The source is the file's own text or, for PDF and Word, the extracted text."""

    source: str
    blocks: Sequence[Block]
    counts: str | None = "lines"  # or "pages", which end at form feeds
    lacks: str | None = None  # how to report it, if a part could not be read


class Cursor:
    """Finds a parser's text in the source, in order, for parsers that report no offsets."""

    def __init__(self, source: str) -> None:
        self.source, self.position = source, 0

    def take(self, text: str, reach: int = REACH) -> list[Piece]:
        """A line at a time, since parsers take away indentation and expand tabs."""
        pieces = []
        for part in filter(None, re.split(r"(\s{2,}|\n)", text)):
            start = -1 if part.isspace() else self.source.find(part, self.position, self.position + reach + len(part))
            if start >= 0:
                self.position = start + len(part)
                pieces.append(Piece(part, start, self.position))
            elif len(words := re.split(r"(?<=\S)( )(?=\S)", part)) > 1:  # One of its spaces may have been a tab.
                pieces += (piece for word in words for piece in self.take(word, WORD_REACH))
            else:
                pieces.append(Piece(part))
        return pieces

    def take_as(self, written: str, meant: str) -> list[Piece]:
        """An escape or an entity."""
        return [piece._replace(text=meant) for piece in self.take(written)[:1]]


def table_blocks(
    rows: Sequence[Sequence[Sequence[Block]]], has_header: bool, has_row_names: bool = False
) -> Iterator[Block]:
    """Each row as one sentence, with its columns' names. A first row that only looks like a header is also kept."""
    cells = [[Block(list(_spaced(cell))) for cell in row] for row in rows if row]
    blocks = [block for row in rows for cell in row for block in cell]
    if (
        len(cells) < 2
        or any(0 < block.level < MINOR_HEADING for block in blocks)
        or any(len(cell.text.split()) > MAX_CELL_WORDS for row in cells for cell in row)
    ):
        yield from blocks
        return
    names = [" ".join(cell.text.split()).rstrip(":") for cell in cells[0]]
    looks = _SECOND_OF_TWO if len(names) == 2 else _COLUMN_NAME
    if not has_header and (has_row_names or not all(map(looks.fullmatch, names[1:] or [""]))):
        names = []
    for number, row in enumerate(cells):
        if number or not has_header:
            yield _row(row, names[: len(row)] if number and len(row) <= len(names) else [""] * len(row))


def _row(cells: Sequence[Block], names: Sequence[str]) -> Block:
    pieces = list[Piece]()
    separator = ": " if len(cells) == 2 and not any(names) else ", "
    for name, cell in zip(names, cells, strict=True):
        if cell.text.strip():
            pieces += Piece(separator * bool(pieces) + (name and f"{name}: ")), *trimmed(cell.pieces)
    return Block([*pieces, Piece("" if not pieces or pieces[-1].text.endswith(".") else ".")])


def _spaced(blocks: Iterable[Block]) -> Iterator[Piece]:
    for block in blocks:
        yield from (*trimmed(block.pieces), Piece(" "))


def cutter(pieces: Sequence[Piece]) -> Callable[[int, int], list[Piece]]:
    """It gives the pieces of any range of their joined text."""
    positions = [0, *itertools.accumulate(len(piece.text) for piece in pieces)]

    def cut(start: int, end: int) -> list[Piece]:
        kept = []
        for index in range(bisect.bisect_right(positions, start) - 1, bisect.bisect_left(positions, end)):
            piece = pieces[index]
            first, last = max(start - positions[index], 0), min(end - positions[index], len(piece.text))
            if first < last and piece.start is not None and piece.end == piece.start + len(piece.text):
                kept.append(Piece(piece.text[first:last], piece.start + first, piece.start + last))
            elif first < last:
                kept.append(piece._replace(text=piece.text[first:last]))
        return kept

    return cut


def trimmed(pieces: Sequence[Piece]) -> list[Piece]:
    text = Block(pieces).text
    return cutter(pieces)(len(text) - len(text.lstrip()), len(text.rstrip()))
