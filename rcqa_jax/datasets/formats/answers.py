"""The gold answers of one record, however it gives them."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rcqa_jax.datasets.examples import Gold
from rcqa_jax.datasets.formats.fields import renamed

_FURTHER_ANSWER = re.compile(r"answers?_?\d+")
_LIKE_ANSWERS = re.compile(
    r"(.*_)?(answers?|ans|labels?|gold|targets?|responses?|expected|truth|solution)(_text)?|text"
)
_NEVER_GOLD = ("answers", "plausible_answers", "detected_answers")


def gold_answers(record: Mapping[str, Any], notes: list[str]) -> tuple[Gold, ...] | None:
    """Empty if unanswerable, and None if unlabelled. What is doubtful is added to `notes`."""
    is_impossible = str(record.get("is_impossible")).lower() in ("true", "1")
    further = [name for name in record if _FURTHER_ANSWER.fullmatch(name)]
    for name in record:
        if _LIKE_ANSWERS.fullmatch(name) and name not in _NEVER_GOLD and str(record[name] or "").strip():
            notes.append(f"with a field `{name}` that is not read; if it holds the answer, name it `answer`")
    if not {"answers", "detected_answers", *further} & set(record) and not {"answer_start", "answer_end"} <= set(
        record
    ):
        return () if is_impossible else None

    given = [*_given(record, notes), *(Gold(_text(record[name]), None) for name in further)]
    golds = _with_detected([gold for gold in given if gold.text.strip()], record)
    if golds and is_impossible:
        notes.append("marked is_impossible but with an answer, which counts")
    return golds


def _given(record: Mapping[str, Any], notes: list[str]) -> Iterator[Gold]:
    columns = {**record, "text": record.get("answers")}
    if isinstance(columns["text"], dict):  # Hugging Face: a list of texts and a list of offsets
        columns = renamed(columns["text"])
        if not {"text", "answer_end"} & set(columns):
            raise KeyError("text")
    names = "text", "answer_start", "answer_end"
    for values in itertools.zip_longest(*(_listed(columns.get(name)) for name in names)):
        fields = renamed(values[0]) if isinstance(values[0], dict) else dict(zip(names, values, strict=True))
        if not {"text", "answer_end"} & set(fields):
            raise KeyError("text")
        text, start, context = _text(fields.get("text")), _offset(fields.get("answer_start")), record["context"]
        if not text.strip() and start is not None and 0 <= start < (end := _offset(fields.get("answer_end")) or 0):
            if not (text := context[start:end]) or end > len(context):
                raise ValueError(end)
            if re.fullmatch(r"\w\w\W?", context[end - 1 : end + 2]):
                notes.append("given by offsets that stop one letter short of a word's end; ends must be exclusive")
        # Label Studio writes a line end in an answer as a backslash and an n.
        yield Gold(text if text in context else text.replace("\\n", "\n"), start)


def _with_detected(golds: list[Gold], record: Mapping[str, Any]) -> tuple[Gold, ...]:
    """MRQA's spans come first, to be trained on. Its scorer knows only `answers`. Its span ends are inclusive."""
    detected = record.get("detected_answers") or []
    if isinstance(detected, dict):  # Hugging Face's copy has columns where MRQA has records.
        spans = [(span["start"][0], span["end"][0]) for span in detected["char_spans"]]
    else:
        spans = [answer["char_spans"][0] for answer in detected]
    official = {gold.text for gold in golds}
    texts = [(record["context"][start : end + 1], start) for start, end in spans]
    found = [Gold(text, start, is_scored=not official or text in official) for text, start in texts if text.strip()]
    return (*found, *(gold for gold in golds if gold.text not in dict(texts)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError(value)
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


def _offset(value: Any) -> int | None:
    return None if str(value).strip().lower() in ("", "none", "nan") else int(float(value))
