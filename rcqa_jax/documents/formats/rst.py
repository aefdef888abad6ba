"""reStructuredText, by docutils. Sphinx's directives and roles, which docutils does not know, keep their text."""

import functools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from rcqa_jax.documents.prose import MINOR_HEADING, Block, Cursor, Document, Piece, table_blocks

_NOT_PROSE = nodes.comment, nodes.substitution_definition, nodes.target, nodes.image, nodes.raw, nodes.pending
_MARKS = nodes.substitution_reference, nodes.footnote_reference, nodes.citation_reference, nodes.label
_DIRECTIVE = re.compile(r"\.\. +([\w:.+-]+?)::([^\n]*)\n?((?:[^\S\n]+:[\w-]+:(?: [^\n]*)?(?:\n|\Z))*)(.*)", re.DOTALL)
_ROLE = re.compile(r":[\w:.+-]+:`[~!]?(.+?)(?:\s+<[^<>]*>)?`", re.DOTALL)
_SILENT_DIRECTIVES = ("toctree", "index", "highlight", "include", "literalinclude", "raw", "currentmodule", "image")
_LEAD_INS = {"versionadded": "New in version", "versionchanged": "Changed in version", "deprecated": "Deprecated since"}
_CODE_DIRECTIVES = ("code", "code-block", "sourcecode", "doctest", "testcode")


def read(source: str) -> Document:
    return Document(source, list(_blocks(_parsed(source), Cursor(source), 0)))


@functools.cache
def _settings() -> Any:
    settings = frontend.get_default_settings(Parser)
    # A document may not pull in other files, and its mistakes are not ours to report.
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5
    settings.syntax_highlight, settings.line_length_limit = "none", 10**7
    return settings


def _parsed(text: str) -> nodes.document:
    document = utils.new_document("", _settings())
    Parser().parse(text, document)
    return document


def _blocks(node: Any, cursor: Cursor, depth: int) -> Iterator[Block]:
    if isinstance(node, nodes.image) and isinstance(node.parent, nodes.figure):
        cursor.take(node.rawsource.partition("\n\n")[0])  # The rest is the figure's caption.
    elif isinstance(node, (*_NOT_PROSE, *_MARKS)):
        cursor.take(node.rawsource)
    elif isinstance(node, nodes.system_message):
        for refused in node.findall(nodes.literal_block):
            yield from _refused(refused.astext(), cursor, depth)
    elif isinstance(node, nodes.tgroup):
        rows = [_cells(row, cursor) for part in node.children for row in part.children]
        yield from table_blocks(rows, has_header=any(isinstance(part, nodes.thead) for part in node.children))
    elif isinstance(node, nodes.topic) and "contents" in node["classes"]:
        return
    elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
        yield Block(list(_inline(node, cursor)), min(depth, MINOR_HEADING))
    elif isinstance(node, nodes.TextElement):
        yield Block(list(_inline(node, cursor)))
    elif isinstance(node, nodes.Element):
        for child in node.children:
            yield from _blocks(child, cursor, depth + isinstance(node, nodes.section))


def _cells(row: Any, cursor: Cursor) -> list[list[Block]]:
    """In a grid, each cell starts on the row's first line, however far down the one before it reached."""
    cells, furthest = [], cursor.position
    for entry in row.children:
        cells.append(list(_blocks(entry, cursor, 0)))
        furthest = max(furthest, cursor.position)
        ends = (piece.end for block in cells[-1] for piece in block.pieces if piece.end is not None)
        cursor.position = next(ends, cursor.position)
    cursor.position = furthest
    return cells


def _refused(text: str, cursor: Cursor, depth: int) -> Iterator[Block]:
    """An unknown directive's argument and body, or a malformed table as it is. Other messages repeat a title."""
    if directive := _DIRECTIVE.match(text):
        name, argument, options, body = directive.groups()
        if name in _SILENT_DIRECTIVES:
            cursor.take(text)
            return
        cursor.take(f"{name}::")
        if name not in (*_CODE_DIRECTIVES, "only") and "`" in argument:
            yield from _blocks(_parsed(argument.strip()), cursor, depth)
        elif name not in (*_CODE_DIRECTIVES, "only"):
            yield Block([Piece(_LEAD_INS.get(name, "")), *cursor.take(argument)])
        cursor.take(options)
        if name in _CODE_DIRECTIVES:
            yield Block(cursor.take(body))
        else:
            yield from _blocks(_parsed(textwrap.dedent(body)), cursor, depth)
    elif text.count("\n") > 2:
        yield Block(cursor.take(text))


def _inline(node: Any, cursor: Cursor) -> Iterator[Piece]:
    if isinstance(node, nodes.Text):
        for part in node.split("\0"):  # which is where a backslash was
            yield from cursor.take(part)
    elif isinstance(node, _MARKS) or (isinstance(node, nodes.reference) and node.rawsource.startswith("|")):
        cursor.take(node.rawsource)
        meant = node.document and node.document.substitution_defs.get(node.rawsource.strip("|_"))
        if meant and not any(meant.findall(nodes.image)):
            yield Piece(meant.astext())
    elif isinstance(node, nodes.Element) and isinstance(node, nodes.Inline) and node.rawsource and node.children:
        role, start = _ROLE.fullmatch(node.rawsource), cursor.position
        written = [piece.start for piece in cursor.take(node.rawsource) if piece.start is not None]
        end, cursor.position = cursor.position, written[0] + (role.start(1) if role else 0) if written else start
        yield from cursor.take(role[1] if role else node.astext())
        cursor.position = max(end, cursor.position)
    else:
        for child in node.children:
            yield from _inline(child, cursor)
