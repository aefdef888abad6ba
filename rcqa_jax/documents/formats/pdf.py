"""PDF, by PDFium. It gives lines; their sizes and places show the headings, the paragraphs and the running headers."""

import collections
import contextlib
import ctypes
import itertools
import math
import re
import statistics
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypdfium2

from rcqa_jax.documents.formats import PARTLY_SCANNED
from rcqa_jax.documents.prose import MINOR_HEADING, Block, Document, Piece
from rcqa_jax.errors import UnreadableError

# Against the body's type and line spacing: the least for a heading, and for the gap between paragraphs.
HEADING_SIZE, PARAGRAPH_GAP = 1.12, 1.25
# A running header is among this many of a page's highest or lowest lines, on this many pages.
EDGE_LINES, MIN_REPEATS = 2, 3
# It stands this many times its own size from the body.
EDGE_GAP = 1.8

_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents.
_LINE = re.compile(r"\S[^\r\n]*")
_CONTENTS_ENTRY = re.compile(r"(?:\. ?){6}\s*(\d{1,5})$")
_BULLET = re.compile("[•◦▪‣] ")


class Line(NamedTuple):
    text: str
    page: int
    size: float
    first_y: float  # The baselines differ where PDFium has joined a hyphenated word, and so its two lines.
    last_y: float


def read(content: bytes) -> Document:
    try:
        with _LOCK, contextlib.closing(pypdfium2.PdfDocument(content)) as pdf:
            pages = [list(_lines(pdf, number)) for number in range(len(pdf))]
            scanned = any(not lines and _has_image(pdf, number) for number, lines in enumerate(pages))
    except pypdfium2.PdfiumError as error:
        if getattr(error, "err_code", None) == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UnreadableError("encrypted", "save a copy without its password") from None
        raise
    if not any(pages):
        raise UnreadableError("scanned or blank, with no text", "`ocrmypdf IN.pdf OUT.pdf` adds the text")
    lines = [line for line in _without_running_headers(pages) if not _is_contents_entry(line, len(pages))]
    document = _document(lines or [line for page in pages for line in page])
    return document._replace(lacks=PARTLY_SCANNED) if scanned else document


def _lines(pdf: pypdfium2.PdfDocument, number: int) -> Iterator[Line]:
    with contextlib.closing(pdf[number]) as page:
        characters = page.get_textpage()
        text = characters.get_text_range()
        for match in _LINE.finditer(text):
            # PDFium counts in UTF-16, and leaves some characters out of the text.
            start, end = (len(text[:place].encode("utf-16-le", "replace")) // 2 for place in match.span())
            places = start, (start + end) // 2, end - 1
            indices = [pypdfium2.raw.FPDFText_GetCharIndexFromTextIndex(characters, place) for place in places]
            styles = [_style(characters, max(index, 0)) for index in indices]
            words = re.sub("[\x02\ufffe]", "-\n", match[0].replace("\f", " ")).strip()
            yield Line(words, number, statistics.median(size for size, _ in styles), styles[0][1], styles[-1][1])


def _style(characters: pypdfium2.PdfTextPage, index: int) -> tuple[float, float]:
    """A character's size and baseline."""
    matrix, x, y = pypdfium2.raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    pypdfium2.raw.FPDFText_GetMatrix(characters, index, matrix)
    pypdfium2.raw.FPDFText_GetCharOrigin(characters, index, x, y)
    return round(pypdfium2.raw.FPDFText_GetFontSize(characters, index) * math.hypot(matrix.c, matrix.d), 1), y.value


def _has_image(pdf: pypdfium2.PdfDocument, number: int) -> bool:
    with contextlib.closing(pdf[number]) as page:
        return any(True for _ in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))


def _without_running_headers(pages: Sequence[Sequence[Line]]) -> Iterator[Line]:
    """They recur at one height, the same but for a number that keeps step with the pages."""

    def forms(line: Line) -> set[tuple[str, int]]:
        numbers = re.finditer(r"\b\d{1,5}\b", line.text)
        texts = (f"{line.text[: n.start()]}<{int(n[0]) - line.page}>{line.text[n.end() :]}" for n in numbers)
        return {(text, round(line.first_y / 4)) for text in (line.text, *texts)}

    by_height = [sorted(page, key=lambda line: line.first_y) for page in pages]
    edges = {line for page in by_height for side in (page, page[::-1]) for line in _set_apart(side)}
    repeats = collections.Counter(form for line in edges for form in forms(line))
    needed = max(min(MIN_REPEATS, len(pages)), 2)
    running = {line for line in edges if any(repeats[form] >= needed for form in forms(line))}
    # A short chapter's header recurs too seldom, but it stands where most pages have theirs.
    heights = collections.Counter(round(line.first_y) for line in running)
    running |= {line for line in edges if heights[round(line.first_y)] > max(len(pages) / 2, MIN_REPEATS)}
    return (line for page in pages for line in page if line not in running)


def _set_apart(from_the_edge: Sequence[Line]) -> Sequence[Line]:
    """The outermost lines, as far as a wide gap follows them."""
    pairs = itertools.pairwise(from_the_edge[: EDGE_LINES + 1])
    gaps = [count for count, (a, b) in enumerate(pairs, 1) if abs(a.first_y - b.first_y) > EDGE_GAP * a.size]
    return from_the_edge[: max(gaps, default=len(from_the_edge) == 1)]


def _is_contents_entry(line: Line, pages: int) -> bool:
    """A price list has such lines too."""
    entry = _CONTENTS_ENTRY.search(line.text)
    return entry is not None and pages >= MIN_REPEATS and int(entry[1]) <= pages


def _document(lines: Sequence[Line]) -> Document:
    sizes = collections.Counter[float]()
    for line in lines:
        sizes[line.size] += len(line.text)
    body = sizes.most_common(1)[0][0]
    heading_sizes = sorted((size for size in sizes if size >= body * HEADING_SIZE), reverse=True)
    steps = [round(a.last_y - b.first_y) for a, b in itertools.pairwise(lines) if a.size == b.size == body]
    spacing = statistics.mode([step for step in steps if step > 0] or [body]) / (body or 1)

    paragraphs = [[lines[0]]]
    for before, line in itertools.pairwise(lines):
        if _continues(before, line, spacing):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])

    parts, blocks, position, page = [], [], 0, 0
    for paragraph in paragraphs:
        start = position
        for line in paragraph:
            parts.append("\f" * (line.page - page) + line.text + "\n")
            page, position = line.page, position + len(parts[-1])
        text = "".join(parts[-len(paragraph) :])
        is_heading = paragraph[0].size in heading_sizes and len(paragraph) <= 3 and not text.endswith(".\n")
        level = min(heading_sizes.index(paragraph[0].size) + 1, MINOR_HEADING) if is_heading else 0
        blocks.append(Block([Piece(text, start, position)], level))
        parts.append("\n")
        position += 1
    return Document("".join(parts), blocks, counts="pages")


def _continues(before: Line, line: Line, spacing: float) -> bool:
    step = before.last_y - line.first_y
    if max(before.size, line.size) >= HEADING_SIZE * min(before.size, line.size) or _BULLET.match(line.text):
        return False
    if line.page != before.page or step < -line.size:  # at the top of a page or a column
        return not before.text.endswith((".", "?", "!", ":")) and line.text[0].islower()
    ends_question = before.text.endswith("?") and not line.text[0].islower()
    return step < PARAGRAPH_GAP * spacing * line.size and not ends_question
