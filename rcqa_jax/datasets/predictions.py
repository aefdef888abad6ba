"""Prediction files: the official JSON, the papers' CSV, and JSON Lines of whole answers."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.formats import json_documents, naming, read_bytes
from rcqa_jax.datasets.formats.tables import table_rows
from rcqa_jax.errors import InputError

SUFFIXES = (".json", ".csv", ".jsonl")
_TEXT_FIELDS = ("text", "prediction_text", "answer", "prediction")
# A spreadsheet would run such a cell, so it gets an apostrophe. Scoring ignores punctuation.
_FORMULA = re.compile(r"(?!-[\d.,]+$)'*[=+\-@\t\r]")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the suffix chooses the format, and must be one of {', '.join(SUFFIXES)}")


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


def write_table(path: Path, examples: Sequence[Example], answers: Sequence[Mapping[str, Any]]) -> None:
    """For people to read. The byte-order mark tells Excel that it is UTF-8."""
    with files.atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["Id", "Question", "Expected", "Predicted", "Score"])
        for example, answer in zip(examples, answers, strict=True):
            expected = " | ".join(dict.fromkeys(gold.text for gold in example.answers or () if gold.is_scored))
            texts = example.id, example.question, expected, answer["text"]
            table.writerow([*map(_as_text, texts), f"{answer['score']:.3f}"])


def read_predictions(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise InputError(f"there is no predictions file {path}; `rcqa predict` writes one")
    content, suffix = read_bytes(path)
    predictions: dict[str, str] = {}
    with naming(path):
        for name, text in _table_pairs(content) if suffix in (".csv", ".tsv") else _json_pairs(content):
            if not isinstance(text, str):
                raise InputError(f'the prediction for {name!r} must be text, "" for no answer, not {text!r:.40}')
            if predictions.setdefault(name, text) != text:
                raise InputError(f"{name!r} has two different predictions; keep one")
    return predictions


def _table_pairs(content: bytes) -> Iterator[tuple[str, str]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise InputError("it is not UTF-8 text, as predictions always are; save it as CSV UTF-8") from None
    for *_, row in table_rows(text, required=("id", "predicted")):
        yield _from_text(row["id"].strip()), _from_text(row["predicted"])


def _json_pairs(content: bytes) -> Iterator[tuple[str, Any]]:
    for line, document in json_documents(content):
        for item in document if isinstance(document, list) else [document]:
            if not isinstance(record := _best(item), dict):
                raise InputError(f"line {line}: expected an object that maps ids to answers, found {record!r:.40}")
            if any(name in record for name in _TEXT_FIELDS) and {"id", "score"} & set(record):
                if "id" not in record:
                    raise InputError(f"line {line}: an answer has no id; add its question's id to each")
                yield str(record["id"]), _answer_text(record)
            else:
                yield from ((name, _answer_text(answer)) for name, answer in record.items())


def _best(answers: Any) -> Any:
    """An n-best list has its best answer first."""
    return answers[0] if isinstance(answers, list) and answers else answers


def _answer_text(answer: Any) -> Any:
    if isinstance(answer := _best(answer), dict):
        return next((answer[name] for name in _TEXT_FIELDS if name in answer), answer)
    return answer


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
