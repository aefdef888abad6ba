"""Prediction files: the official JSON, the papers' CSV, and JSON Lines of whole answers."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.datasets.formats import json_documents, read_bytes
from rcqa_jax.datasets.formats.tables import table_rows
from rcqa_jax.errors import InputError

SUFFIXES = (".json", ".csv", ".jsonl")
# A spreadsheet would run such a cell, so it gets an apostrophe. Scoring ignores punctuation.
_FORMULA = re.compile(r"(?!-[\d.,]+$)'*[=+\-@\t\r]")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the suffix chooses the format, and must be one of {', '.join(SUFFIXES)}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(
            f"{path} cannot be written: {'it is a folder' if path.is_dir() else 'its folder does not exist'}"
        )


def write_predictions(path: Path, answers: Mapping[str, Mapping[str, Any]]) -> None:
    """`answers` maps each id to the fields of its answer."""
    check_destination(path)
    with files.atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        if path.suffix.lower() == ".json":
            stream.write(json.dumps({name: answer["text"] for name, answer in answers.items()}, indent=0) + "\n")
        elif path.suffix.lower() == ".jsonl":
            stream.writelines(json.dumps({"id": name, **answer}) + "\n" for name, answer in answers.items())
        else:
            rows = [(_as_text(name), _as_text(answer["text"])) for name, answer in answers.items()]
            csv.writer(stream).writerows([("Id", "Predicted"), *rows])


def read_predictions(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise InputError(f"there is no predictions file {path}; `rcqa predict` writes one")
    content, suffix = read_bytes(path)
    predictions: dict[str, str] = {}
    try:
        for name, text in (
            _table_pairs(content.decode("utf-8-sig")) if suffix in (".csv", ".tsv") else _json_pairs(content)
        ):
            if not isinstance(text, str):
                raise InputError(f'the prediction for {name!r} must be text, "" for no answer, not {text!r:.40}')
            if predictions.setdefault(name, text) != text:
                raise InputError(f"{name!r} has two different predictions; keep one")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text, as predictions always are; save it as CSV UTF-8") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return predictions


def _table_pairs(text: str) -> Iterator[tuple[str, str]]:
    for _, row in table_rows(text, required=("id", "predicted")):
        yield _from_text(row["id"].strip()), _from_text(row["predicted"])


def _json_pairs(content: bytes) -> Iterator[tuple[str, Any]]:
    for line, document in json_documents(content):
        for record in document if isinstance(document, list) else [document]:
            if not isinstance(record, dict):
                raise InputError(f"line {line}: expected an object that maps ids to answers, found {record!r:.40}")
            field = next((name for name in ("text", "prediction_text") if name in record and "id" in record), None)
            yield from [(str(record["id"]), record[field])] if field else record.items()


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
