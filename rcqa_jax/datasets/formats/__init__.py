"""Reads the layouts that datasets come in: SQuAD, Hugging Face, MRQA and tables, gzipped or not."""

import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rcqa_jax.datasets.checking import Found, checked
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.formats.records import MAX_DEPTH, examples_in
from rcqa_jax.datasets.formats.tables import table_examples
from rcqa_jax.errors import InputError
from rcqa_jax.text.encoding import decode

LAYOUTS = "SQuAD JSON, JSON Lines, Parquet, MRQA, CSV or TSV"
MAX_UNPACKED_BYTES = 10**9


def read_examples(path: Path, encoding: str = "utf-8", renumber: bool = False) -> list[Example]:
    content, suffix = read_bytes(path)
    with naming(path):
        if content.startswith(b"PAR1"):
            examples = list(examples_in(_parquet_records(content), "row"))
        elif suffix in (".csv", ".tsv") or (suffix == ".txt" and not content.lstrip().startswith((b"{", b"["))):
            examples = list(table_examples(decode(content, encoding)))
        else:
            examples = list(_json_examples(content))
    return checked(examples, str(path), renumber)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before a message about its content."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply, past the limit of {MAX_DEPTH} levels") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_bytes(path: Path) -> tuple[bytes, str]:
    """A file's content and its lower-cased suffix, both without gzip."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(io.BytesIO(content)) as stream:
                if stream.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:  # Seeking keeps nothing in memory.
                    raise InputError(f"{path} unpacks to over the limit of 1 GB; if that is right, unpack it first")
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged or cut-off gzip file ({error}); fetch it again") from None
    if not content.strip():
        raise InputError(f"{path} is empty")
    return content, Path(path.name.lower().removesuffix(".gz")).suffix


def json_documents(content: bytes) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its first line: one for a JSON file, many for JSON Lines."""
    if content.startswith((b"PK", b"\xd0\xcf")):
        raise InputError("it is a workbook or a zip archive; save the sheet as CSV UTF-8, or unpack the archive")
    try:
        yield 1, json.loads(content, parse_int=_whole_number)
    except UnicodeError:
        raise InputError(f"it is not UTF-8 text; give {LAYOUTS}, saved as UTF-8") from None
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _json_error(error, error.lineno) from None
        for number, line in enumerate(io.StringIO(error.doc, newline=None), 1):
            try:
                if line.strip():
                    yield number, json.loads(line, parse_int=_whole_number)
            except json.JSONDecodeError as line_error:
                raise _json_error(line_error, number) from None


def _whole_number(digits: str) -> int:
    if len(digits) > (limit := sys.int_info.default_max_str_digits):
        raise InputError(f"it has a number of {len(digits):,} digits, over the limit of {limit:,}; put it in quotes")
    return int(digits)


def _json_examples(content: bytes) -> Iterator[Found]:
    for number, document in json_documents(content):
        yield from examples_in(document, f"line {number}, record" if isinstance(document, list) else f"line {number}")


def _json_error(error: json.JSONDecodeError, line: int) -> InputError:
    if error.doc.lstrip().startswith("<"):
        return InputError("it is an HTML page, not JSON: probably the error page of a download. Fetch the file again")
    if error.msg.startswith("Unterminated") or error.pos >= len(error.doc.rstrip()):
        return InputError(f"the JSON is cut off at line {line}; fetch or save the whole file again")
    return InputError(
        f"invalid JSON at line {line}, column {error.colno} ({error.msg}). Mend it or, if it is a table, name it .csv"
    )


def _parquet_records(content: bytes) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        return pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"it is a damaged or cut-off Parquet file ({error}); fetch it again") from None
