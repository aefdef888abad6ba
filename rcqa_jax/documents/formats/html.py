"""HTML, by the standard library's parser, which alone reports where its text lies."""

import dataclasses
import html
import html.parser
import itertools
import re

from rcqa_jax.documents.prose import MINOR_HEADING, Block, Document, Piece, table_blocks

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_INLINE = {"a", "abbr", "acronym", "b", "bdi", "big", "cite", "code", "dfn", "em", "font", "i", "img", "ins", "kbd"}
_INLINE |= {"label", "mark", "q", "samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"}
_INLINE |= {"del", "s", "strike", "svg", "button", "input", "nobr", "math", "picture", "source"}
_NOT_PROSE = {"script", "style", "template", "noscript", "svg", "title", "nav", "button", "select", "textarea"}
_NOT_PROSE |= {"iframe", "del", "s", "strike"}
_FURNITURE = {"navigation", "banner", "contentinfo", "search", "navheader", "navfooter", "navbar", "headerlink"}
_FURNITURE |= {"breadcrumb", "breadcrumbs", "footer", "toc", "sphinxsidebar", "mw-editsection"}
_CONTENT = {"main", "article", "section"}
_LEVELS = {**{f"h{level}": level for level in range(1, 7)}, "summary": MINOR_HEADING}
# What a tag ends if that is still open, since those end tags may be left out.
_ENDS = {"li": {"li"}, "dt": {"dt", "dd"}, "dd": {"dt", "dd"}, "td": {"td", "th"}, "th": {"td", "th"}, "tr": {"tr"}}
_CONTAINERS = {"ul", "ol", "dl", "table"}
# Browsers stop nesting at this depth too.
MAX_DEPTH = 512

_ENTITY = re.compile(r"(&#?\w+;?)")


@dataclasses.dataclass
class _Table:
    rows: list[list[list[Block]]] = dataclasses.field(default_factory=list)
    has_header: bool = True
    has_row_names: bool = False
    # By row and column, the cell that reaches there from above or from the left.
    spanned: dict[tuple[int, int], list[Block] | None] = dataclasses.field(default_factory=dict)

    def start_cell(self, attributes: dict[str, str]) -> None:
        """A cell that spans rows is repeated in each, as a label."""
        number, row, cell = len(self.rows), self.rows[-1], list[Block]()
        while (number, len(row)) in self.spanned:
            row.append([Block([Piece(block.text)]) for block in self.spanned[number, len(row)] or ()])
        spans = (attributes.get(name, "") for name in ("rowspan", "colspan"))
        for below, right in itertools.product(
            *(range(int(n) if re.fullmatch("[1-9]|[12][0-9]", n) else 1) for n in spans)
        ):
            self.spanned[number + below, len(row) + right] = None if right else cell
        row.append(cell)


def read(source: str) -> Document:
    return Document(source, blocks(source))


def blocks(source: str) -> list[Block]:
    parser = _Parser(source)
    parser.feed(source)
    parser.close()
    parser.close_to(0)
    return parser.blocks


class _Parser(html.parser.HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._source = source
        self._line_starts = [0, *itertools.accumulate(len(line) + 1 for line in source.split("\n"))]
        self._open: list[str] = []
        self._hidden_at: int | None = None  # the depth of the element that hides all within it
        self._tables: list[_Table] = []
        self._pieces: list[Piece] = []
        self._in_jump = self._has_own_words = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._close_unclosed(tag)
        attributes = {name: value or "" for name, value in attrs}
        if tag == "br":
            self._pieces.append(Piece("\n"))
        elif tag not in _INLINE:
            self._end_block()
        if tag in _VOID or len(self._open) >= MAX_DEPTH:
            return
        if self._hidden_at is None and self._hides(tag, attributes):
            self._hidden_at = len(self._open)
        self._open.append(tag)
        if tag == "a":
            self._in_jump = attributes.get("href", "").startswith("#") and {"td", "th", "dt"}.isdisjoint(
                self._open[-3:]
            )
        elif tag == "table":
            self._tables.append(_Table())
        elif self._tables and tag in ("tr", "td", "th"):
            table = self._tables[-1]
            if tag == "tr" or not table.rows:
                table.rows.append([])
            if tag != "tr":
                table.start_cell(attributes)
                table.has_row_names |= tag == "th" and len(table.rows) > 1
                is_data = tag == "td" and "thead" not in self._open and len(table.rows[0]) > 1
                table.has_header &= len(table.rows) > 1 or not is_data

    def handle_endtag(self, tag: str) -> None:
        if re.fullmatch("h[1-6]", tag):  # As in a browser, it ends any heading.
            tag = next((each for each in self._open if re.fullmatch("h[1-6]", each)), tag)
        if tag in self._open:
            self.close_to(len(self._open) - 1 - self._open[::-1].index(tag))

    def handle_data(self, data: str) -> None:
        in_banner = "header" in self._open and _CONTENT.isdisjoint(self._open) and not self._level()
        if self._hidden_at is not None or in_banner or {"sup", "a"} <= set(self._open):  # a footnote's mark
            return
        if "sup" in self._open and data[:1].isdigit() and self._pieces:
            self._pieces.append(Piece("^" if self._pieces[-1].text[-1:].isdigit() else " "))
        line, column = self.getpos()
        start = self._line_starts[line - 1] + column
        end = start + 1 if data == "<" else self._source.find("<", start + 1)
        for written in filter(None, _ENTITY.split(self._source[start : end if end >= 0 else None])):
            self._pieces.append(Piece(html.unescape(written), start, start + len(written)))
            start += len(written)
        self._has_own_words |= not self._in_jump and bool(re.search(r"[^\W\d]", data))

    def close_to(self, depth: int) -> None:
        while len(self._open) > depth:
            tag = self._open[-1]
            if tag not in _INLINE:
                self._end_block()
            self._open.pop()
            if self._hidden_at == len(self._open):
                self._hidden_at = None
            if tag == "a":
                self._in_jump = False
            elif tag == "table":
                table = self._tables.pop()
                rows = list(table_blocks(table.rows, table.has_header, table.has_row_names))
                self._destination().extend(rows)
        if not depth:
            self._end_block()

    def _close_unclosed(self, tag: str) -> None:
        blocks = [depth for depth, each in enumerate(self._open) if each not in _INLINE or each in _NOT_PROSE]
        if tag not in _INLINE | {"br", "script", "style"} and blocks and self._open[blocks[-1]] == "p":
            self.close_to(blocks[-1])
        for depth in reversed(range(len(self._open) if tag in _ENDS else 0)):
            if self._open[depth] in _ENDS[tag]:
                self.close_to(depth)
            if depth == len(self._open) or self._open[depth] in _CONTAINERS:
                break

    def _hides(self, tag: str, attributes: dict[str, str]) -> bool:
        names = f"{attributes.get('role', '')} {attributes.get('class', '')}".lower().split()
        return (
            (tag in _NOT_PROSE and not (tag == "button" and self._level()))  # as a question that unfolds its answer
            or (tag == "footer" and _CONTENT.isdisjoint(self._open))
            or (tag not in ("html", "body") and not _FURNITURE.isdisjoint(names))
            or "hidden" in attributes
            or "display:none" in attributes.get("style", "").replace(" ", "")
        )

    def _level(self) -> int:
        return next((_LEVELS[tag] for tag in self._open if tag in _LEVELS), 0)

    def _end_block(self) -> None:
        block = Block(self._pieces, self._level())
        is_contents_entry = not block.level and not self._has_own_words and re.search(r"[^\W\d]", block.text)
        if block.text.strip() and not is_contents_entry:
            self._destination().append(block)
        self._pieces, self._has_own_words = [], False

    def _destination(self) -> list[Block]:
        cells = [table.rows[-1][-1] for table in self._tables if table.rows and table.rows[-1]]
        return cells[-1] if cells else self.blocks
