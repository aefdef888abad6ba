"""Cuts a document into passages: the units that are searched for and read, each with the way back to its source."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rcqa_jax.documents.prose import MINOR_HEADING, Block, Document, Piece, cutter, trimmed

# Short blocks are joined up to about the length of the paragraphs that readers are trained on.
JOINED_WORDS = 130
# A block as short as this introduces the next, and stays with it.
LEAD_IN_WORDS = 16
# A longer block is cut into passages of this length, which overlap.
MAX_WORDS, STRIDE_WORDS = 300, 200
MAX_HEADING_CHARACTERS = 300

_WORD = re.compile(r"\S{1,40}")
_QUESTION = re.compile(
    r"(?:(?:Q|Question) ?[\d.]*[:.)] |\d[\d.]*\)? |(?=(?:Wh|How|Is |Are |Can|Do|Should|Will|May |Must |I )))"
    r"(?:(?![.!?]\s)[\s\S]){5,200}\?"
)
_ANSWER_LABEL = re.compile(r"A(?:nswer)?[\d.]*[:.)]\s+(?=\S)")
# An answer is a slice of its file, so it may cross only markup that reads as prose, and no tag or link target.
_EMPHASIS = re.compile(r"(?:[\s*_`]|(?<=\n)>)*")

Range = tuple[int, int]


class Place(NamedTuple):
    text: str
    start: int
    end: int
    line: int | None
    page: int | None


@dataclasses.dataclass(frozen=True)
class Passage:
    text: str  # its nearest heading, then its prose
    headings: Sequence[str]  # from the outermost to the nearest
    body: int  # where the prose starts in `text`
    # The ranges of `text` that an answer may lie within.
    stretches: Sequence[Range]
    # Ranges of `text`, each with the range of `source` that it stands for.
    marks: Sequence[tuple[int, int, int, int]]
    # The part of the document's source that it came from, and where that starts.
    source: str
    offset: int
    line: int | None
    page: int | None
    # Whether it is the first under a heading that is a question.
    is_entry: bool = False
    # In an index: the document's name, and its own number.
    file: str = ""
    number: int = 0

    @property
    def start(self) -> Place:
        """Where its first words of its own lie."""
        return self.place(*self.stretches[0])

    def place(self, start: int, end: int) -> Place:
        """Where a range of one of its stretches lies in the document."""
        first = self.marks[bisect.bisect_right(self.marks, start, key=lambda mark: mark[1])]
        last = self.marks[bisect.bisect_left(self.marks, end, key=lambda mark: mark[0]) - 1]
        start = first[2] + (start - first[0] if _is_verbatim(first) else 0)
        end = last[3] - (last[1] - end if _is_verbatim(last) else 0)
        for mark in ("``", "`", "**", "*") if last is not first else ():  # Emphasis that it cuts is closed.
            if self.source.count(mark, start, end) % 2 and self.source.startswith(mark, end):
                end += len(mark)
            elif self.source.count(mark, start, end) % 2 and self.source.endswith(mark, 0, start):
                start -= len(mark)
        line = self.line and self.line + self.source.count("\n", 0, start)
        page = self.page and self.page + self.source.count("\f", 0, start)
        return Place(self.source[start:end], self.offset + start, self.offset + end, line, page)


def passages(document: Document) -> list[Passage]:
    breaks = [match.start() for match in re.finditer("\f" if document.counts == "pages" else "\n", document.source)]
    sections = list(_sections(document.blocks))
    found = []
    for headings, heading, blocks in sections:
        is_short = len(sections) == 1 and sum(map(_length, blocks)) <= MAX_WORDS
        for number, group in enumerate([blocks] if is_short else _groups(blocks)):
            # A heading can be an answer only where it stands, and a question never.
            is_question = bool(headings) and headings[-1].endswith("?")
            is_label = number or is_question
            group = [_without_label(group[0]), *group[1:]] if is_question and group and not number else group
            top = [Block([Piece(headings[-1])] if is_label else heading.pieces, 1)] if heading else []
            if passage := _passage(document, [*top, *group], headings, breaks):
                found.append(dataclasses.replace(passage, is_entry=is_question and not number))
    return found


def _sections(blocks: Sequence[Block]) -> Iterator[tuple[list[str], Block | None, list[Block]]]:
    """Each heading with those above it and the blocks under it. One that only has subheadings is left to those."""
    path, body, end = list[Block](), list[Block](), Block([], level=-1)
    filled = [block._replace(pieces=pieces) for block in blocks if (pieces := trimmed(block.pieces))]
    for block in itertools.starmap(_classified, itertools.pairwise([*filled, end, end])):
        if not block.level:
            body.append(block)
            continue
        if body or (path and block.level <= path[-1].level):
            yield [" ".join(heading.text.split()) for heading in path], path[-1] if path else None, body
        path, body = [*(heading for heading in path if heading.level < block.level), block], []


def _classified(block: Block, following: Block) -> Block:
    """A paragraph that is one question heads the text after it, if there is any."""
    if len(block.text) > MAX_HEADING_CHARACTERS:
        return block._replace(level=0)
    is_question = not block.level and not following.level and _QUESTION.fullmatch(block.text)
    return block._replace(level=MINOR_HEADING) if is_question else block


def _without_label(block: Block) -> Block:
    label = _ANSWER_LABEL.match(block.text)
    return block._replace(pieces=cutter(block.pieces)(label.end(), len(block.text))) if label else block


def _length(block: Block) -> int:
    return len(_WORD.findall(block.text))


def _groups(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    group, length = list[Block](), 0
    for block in blocks:
        words, cut = [match.span() for match in _WORD.finditer(block.text)], cutter(block.pieces)
        if length + len(words) > JOINED_WORDS and length > LEAD_IN_WORDS:
            yield group
            group, length = [], 0
        for first in range(0, len(words) - MAX_WORDS, STRIDE_WORDS):
            yield [*group, Block(cut(words[first][0], words[first + MAX_WORDS - 1][1]))]
            group, length = [], 0
        group.append(Block(cut(words[-MAX_WORDS:][0][0], words[-1][1])))
        length += len(words[-MAX_WORDS:])
    yield group


def _passage(document: Document, blocks: Sequence[Block], headings: list[str], breaks: list[int]) -> Passage | None:
    text, body, stretches, marks = "", 0, list[Range](), list[tuple[int, int, int, int]]()
    for block in blocks:
        text += "\n\n" * bool(text)
        is_joined = False  # whether the next piece goes on with the last stretch
        for words, start, end in block.pieces:
            if start is None or end is None:
                is_joined, text = is_joined and not words.strip(), text + words
                continue
            is_joined = (
                is_joined and start >= marks[-1][3] and bool(_EMPHASIS.fullmatch(document.source, marks[-1][3], start))
            )
            if is_joined and not document.source[marks[-1][3] : start].strip():
                # With the source's own spacing, an answer that crosses no markup is found in its passage as it is.
                gap = document.source[marks[-1][3] : start]
                text = text[: marks[-1][1]] + gap
                if _is_verbatim(marks[-1]) and len(words) == end - start:
                    (position, _, first, _), text = marks.pop(), text + words
                    marks.append((position, len(text), first, end))
                    stretches[-1] = stretches[-1][0], len(text)
                    continue
            marks.append((len(text), len(text) + len(words), start, end))
            stretches.append((stretches.pop()[0] if is_joined else len(text), len(text) + len(words)))
            is_joined, text = True, text + words
        body = len(text) + 2 if block.level else body
    if not marks or not re.search(r"\w", text):
        return None
    offset, end = max(min(mark[2] for mark in marks) - 2, 0), max(mark[3] for mark in marks) + 2  # with any emphasis
    count = bisect.bisect_left(breaks, offset) + 1
    line, page = (count if document.counts == unit else None for unit in ("lines", "pages"))
    marks = [(a, b, start - offset, stop - offset) for a, b, start, stop in marks]
    return Passage(text, headings, body, stretches, marks, document.source[offset:end], offset, line, page)


def _is_verbatim(mark: Sequence[int]) -> bool:
    return mark[1] - mark[0] == mark[3] - mark[2]
