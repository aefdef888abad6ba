"""CSV and TSV, as spreadsheets and data frames save them."""

import ast
import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rcqa_jax.datasets.checking import Found
from rcqa_jax.datasets.formats.fields import field_name
from rcqa_jax.datasets.formats.records import example_of, merged
from rcqa_jax.errors import InputError

DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 30

_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+)(\s+(?=['"\d]))?""")

csv.field_size_limit(2**31 - 1)  # A context is one cell, and may be a whole document.


def table_examples(text: str) -> Iterator[Found]:
    """One example for each row. Rows that share an id, a context and a question give it several answers."""
    return merged(_example(*row) for row in table_rows(text, required=("context", "question")))


def _example(line: int, row: int, record: dict[str, Any]) -> Found:
    context = record["context" if "context" in record else "text"]
    if not context.strip():
        raise InputError(f"line {line}: the context is empty; repeat it in each row that asks about it")
    record["question"] = record["question"].strip()
    # Label Studio's spans may be in a column of any name.
    for name in record if "annotation_id" in record else {"answers", "answer_start", "answer_end"} & set(record):
        if name not in ("question", "context", "text"):
            record[name] = _cell_value(record[name], context)
    return example_of(record, f"line {line}")._replace(name=f"row {row}")


def table_rows(text: str, required: Sequence[str]) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The rows under the header that names the required columns, each with its line and a spreadsheet's row number."""
    delimiter, header = _find_header(text, required)
    names = [field_name(cell[:40]) for cell in header]
    for name in (*required, "id", "answers"):
        if names.count(name) > 1:
            clashing = [cell for cell in header if field_name(cell) == name]
            raise InputError(f"the columns {' and '.join(clashing)} both hold the {name}; rename or remove one")
    # Only the header can tell a space after the separator from one that begins a context.
    is_spaced = all(cell.startswith(" ") for cell in header[1:])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    line, started = 1, False
    try:
        for number, row in enumerate(reader, 1):
            is_header = [field_name(cell[:40]) for cell in row] == names
            if started and not is_header and any(cell.strip() for cell in row):
                if any(cell.strip() for cell in row[len(header) :]):
                    raise InputError(
                        f"line {line} has {len(row)} cells under a header of {len(header)}; put quotes around any "
                        f"cell that holds {delimiter!r}"
                    )
                yield line, number, dict(itertools.zip_longest(names, row[: len(names)], fillvalue=""))
            line, started = reader.line_num + 1, started or is_header
    except csv.Error as error:
        raise InputError(
            f"line {line}: a quoted cell is not closed properly ({error}). The file may be cut off; inside quotes, "
            'write " as ""'
        ) from None


def _find_header(text: str, required: Sequence[str]) -> tuple[str, list[str]]:
    """The first row and delimiter that give the most required columns. Titles and blank rows may come before it."""
    candidates = [
        (delimiter, row)
        for delimiter in DELIMITERS
        for row in itertools.islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), HEADER_SEARCH_ROWS)
    ]

    def missing(candidate: tuple[str, list[str]]) -> list[str]:
        names = {field_name(cell[:40]) for cell in candidate[1]}
        if "text" in names and ("answer_start" not in names or "answers" in names):  # Else it is Haystack's answer.
            names.add("context")
        return [name for name in required if name not in names]

    best = min(candidates, key=lambda candidate: len(missing(candidate)), default=(",", []))
    if missing(best):
        if "\0" in text:
            raise InputError("it is not UTF-8 text. Save it as UTF-8, or name its encoding, as in --encoding=utf-16")
        raise InputError(
            f"there is no {' or '.join(missing(best))} column. The header row must name {' and '.join(required)}; "
            f"the nearest is {best[0].join(best[1])!r:.100}"
        )
    return best


def _cell_value(cell: str, context: str) -> Any:
    """A list or a record that a data frame wrote into a cell, or else the cell's text."""
    cell = cell.strip()
    if not cell.startswith(("[", "{")) or (cell in context and cell != "[]"):
        return cell
    without_numpy = re.sub(r"array\((\[.*?\]),?\s*(?:dtype=[^)]+)?\)", r"\1", cell, flags=re.DOTALL)
    # NumPy prints a list with no commas between its items.
    without_numpy = _ITEM.sub(lambda item: item[1] + "," * bool(item[2]), without_numpy)
    for parse, source in ((json.loads, cell), (ast.literal_eval, without_numpy)):
        try:
            return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell
