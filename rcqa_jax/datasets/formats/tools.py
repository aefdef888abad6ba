"""Turns what Label Studio, Haystack's annotation tool and pandas export into ordinary records."""

from collections.abc import Mapping
from typing import Any

from rcqa_jax.datasets.formats.fields import renamed


class LeftOut(Exception):
    """A record that is no question to score or train on. The message is for the summary."""


def frame_rows(record: Mapping[str, Any]) -> list[Any] | None:
    """The rows of a data frame that was saved by columns, by index, or split. None for any other record."""
    questions, contexts = record.get("question"), record.get("context")
    if isinstance(questions, list) and isinstance(contexts, list) and len(questions) == len(contexts):
        record = {name: dict(enumerate(column)) for name, column in record.items() if isinstance(column, list)}
    if isinstance(record.get("question"), dict) and all(isinstance(column, dict) for column in record.values()):
        return [{name: column.get(row) for name, column in record.items()} for row in record["question"]]
    if isinstance(record.get("columns"), list) and isinstance(record.get("data"), list):
        names = list(map(str, record["columns"]))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in record["data"]]
    is_indexed = record and all(name.isdigit() and isinstance(row, dict) for name, row in record.items())
    return list(record.values()) if is_indexed else None


def ordinary(record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(record.get("task"), dict) and "result" in record:  # as Label Studio writes to cloud storage
        record = {**record["task"], "annotations": [record]}
    if isinstance(record.get("data"), dict):
        record = _label_studio_task(record)
    elif "annotation_id" in record:
        record = _label_studio_row(record)

    if "context" not in record and "text" in record:
        record["context"] = record.pop("text")
    elif "text" in record and "answer_start" in record and "answers" not in record:  # Haystack's table
        record["answers"] = record.pop("text")
    for answer in [record, *(record["answers"] if isinstance(record.get("answers"), list) else ())]:
        is_yes_or_no = isinstance(answer, dict) and answer.get("answer_category") in ("YES", "NO")
        if is_yes_or_no and not answer.get("answers", answer.get("text")):
            raise LeftOut("answered yes or no with no span, and left out")
    return record


def _label_studio_task(task: Mapping[str, Any]) -> dict[str, Any]:
    """Its JSON export. An annotation that marks nothing means that there is no answer."""
    record = {"id": task.get("id"), **renamed(task["data"])}
    annotations = task.get("annotations") or task.get("completions") or []
    done = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    if annotations and not done:
        raise LeftOut("skipped in Label Studio, and left out")
    values = [result.get("value", {}) for annotation in done for result in annotation.get("result") or []]
    typed = [text for value in values if isinstance(value.get("text"), list) for text in value["text"]]
    spans = [value for value in values if "start" in value and not isinstance(value.get("text"), list)]
    return {**record, "answers": spans or typed} if done else record


def _label_studio_row(row: dict[str, Any]) -> dict[str, Any]:
    """Its JSON-MIN, CSV and TSV exports, where the spans' field has whatever name the project gave it."""
    for name, value in list(row.items()):
        if isinstance(value, list) and value and all(isinstance(span, dict) and "start" in span for span in value):
            del row[name]
            return {**row, "answers": value}
    if row["annotation_id"] in ("", None):
        return {name: value for name, value in row.items() if name != "answers"}
    return {"answers": [], **row}
