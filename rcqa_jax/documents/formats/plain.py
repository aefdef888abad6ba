"""Plain text, with the headings that people type in it."""

import re
from collections.abc import Iterator

from rcqa_jax.documents.prose import MINOR_HEADING, Block, Document, Piece

_PARAGRAPH = re.compile(r"\S[^\n]*(?:\n[^\S\n]*\S[^\n]*)*")
_UNDERLINED = re.compile(r"(?:[-=~*^]{4,}\s*\n)?[^\S\n]*([^\n]*\w[^\n]*)\n[^\S\n]*([-=~*^])\2{2,}[^\S\n]*(?:\n|\Z)")
_RULE = re.compile(r"[-=~*^_#\s]+")
_NUMBERED = re.compile(r"(\d{1,2}(?:\.\d{1,2})+\.?|\d{1,2}\.) +[A-Z][^\n]{2,70}(?<![.,;:\s])\s*")
# A question that opens a paragraph, with its answer on the next line.
_QUESTION = re.compile(
    r"(?:^[^\S\n]*Q\d*[:.)] (?s:.){5,200}?\?|\A[^\n.]{5,120}\?)[^\S\n]*\n(?=[^\S\n]*[^\sa-z])", re.MULTILINE
)


def read(source: str) -> Document:
    blocks = [block for match in _PARAGRAPH.finditer(source) for block in _blocks(source, *match.span())]
    return Document(source, blocks)


def _blocks(source: str, start: int, end: int) -> Iterator[Block]:
    if underlined := _UNDERLINED.match(source, start, min(end, start + 400)):
        yield Block([Piece.at(source, *underlined.span(1))], "=-~*^".index(underlined[2]) + 1)
        start = underlined.end()
    elif numbered := _NUMBERED.fullmatch(source, start, end):
        yield Block([Piece.at(source, start, end)], min(numbered[1].strip(".").count(".") + 2, MINOR_HEADING))
        return
    offset = start
    for question in _QUESTION.finditer(source[start:end]):
        yield Block([Piece.at(source, start, offset + question.start())])
        start = offset + question.end()
        yield Block([Piece.at(source, offset + question.start(), start)], MINOR_HEADING)
    if not _RULE.fullmatch(source, start, end):
        yield Block([Piece.at(source, start, end)])
