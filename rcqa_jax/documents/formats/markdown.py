"""Markdown, by markdown-it-py. It gives each block's lines, and a cursor finds the text within them."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rcqa_jax.documents.formats import html
from rcqa_jax.documents.prose import Block, Cursor, Document, Piece, table_blocks

_FRONT_MATTER = re.compile(r"(?:---\r?\n(?=(?:#[^\n]*\n)*\w[\w-]*:).*?\n---|\+\+\+\r?\n.*?\n\+\+\+)\r?\n", re.DOTALL)
# The parser would take a footnote for a link's definition.
_FOOTNOTE_MARK = re.compile(r"^\[\^\w{1,20}\]:", re.MULTILINE)
_FOOTNOTE_CALL = re.compile(r"(\[\^\w{1,20}\])")
_UNSEEN_TAG = re.compile(r"<(/?)(?:del|s|strike|script|style)\b", re.IGNORECASE)
_LINK_TARGET = re.compile(r"[^\]]{0,20}\](?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\])?")


@functools.cache
def _parser() -> MarkdownIt:
    # Unjoined, an escape or an entity is a token that says how it was written.
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # No link is ever followed or shown.
    return parser


def read(source: str) -> Document:
    front = _FRONT_MATTER.match(source)
    body = re.sub(r"[^\r\n]", " ", front[0]) + source[front.end() :] if front else source
    body = _FOOTNOTE_MARK.sub(lambda mark: "-".ljust(len(mark[0])), body)
    return Document(source, list(_blocks(_parser().parse(body), Cursor(source))))


def _blocks(tokens: Sequence[Token], cursor: Cursor) -> Iterator[Block]:
    line_starts = [0, *itertools.accumulate(len(line) + 1 for line in cursor.source.split("\n"))]
    rows: list[list[list[Block]]] = []
    for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
        if token.map and not (rows and token.type == "inline"):
            cursor.position = line_starts[token.map[0] + (token.type == "fence")]
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "table_close":
            yield from table_blocks(rows, has_header=True)
            rows = []
        elif token.type == "inline" and rows:
            rows[-1].append([Block(list(_inline(token.children or [], cursor)))])
        elif token.type == "inline" and (before.type == "heading_open" or not _is_contents_entry(token)):
            level = int(before.tag[1]) if before.type == "heading_open" else 0
            yield Block(list(_inline(token.children or [], cursor)), level)
        elif token.type in ("fence", "code_block"):
            yield Block(cursor.take(token.content))
        elif token.type == "html_block" and token.map:
            start = cursor.position
            for block in html.blocks(cursor.source[start : line_starts[token.map[1]]]):
                yield block._replace(pieces=[_moved(piece, start) for piece in block.pieces])


def _inline(tokens: Sequence[Token], cursor: Cursor) -> Iterator[Piece]:
    is_struck = False
    for token in tokens:
        is_struck = token.type == "s_open" or (is_struck and token.type != "s_close")
        if token.type in ("text", "code_inline"):
            cursor.take(token.markup)
            for part in _FOOTNOTE_CALL.split(token.content) if token.type == "text" else [token.content]:
                pieces = cursor.take(part)
                yield from () if is_struck or (token.type == "text" and _FOOTNOTE_CALL.fullmatch(part)) else pieces
        elif token.type == "text_special":
            yield from cursor.take_as(token.markup, token.content)
        elif token.type in ("softbreak", "hardbreak"):
            yield Piece("\n")
        elif token.type == "html_inline":
            cursor.take(token.content)
            is_struck = not tag[1] if (tag := _UNSEEN_TAG.match(token.content)) else is_struck
            yield Piece("\n" * token.content.lower().startswith("<br"))
        elif token.type == "image" or (token.type == "link_close" and token.markup != "autolink"):
            cursor.take(f"![{token.content}" if token.type == "image" else "")
            if target := _LINK_TARGET.match(cursor.source, cursor.position):
                cursor.position = target.end()


def _is_contents_entry(token: Token) -> bool:
    inner = [child for child in token.children or [] if child.type != "text" or child.content.strip()]
    kinds = [child.type for child in inner]
    is_one_link = kinds[:1] == ["link_open"] and kinds.index("link_close") == len(kinds) - 1
    return is_one_link and str(inner[0].attrs["href"]).startswith("#")


def _moved(piece: Piece, offset: int) -> Piece:
    if piece.start is None or piece.end is None:
        return piece
    return Piece(piece.text, piece.start + offset, piece.end + offset)
