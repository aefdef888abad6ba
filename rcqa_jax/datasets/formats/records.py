"""Finds the examples in nested records. SQuAD, Hugging Face and MRQA differ only in nesting and in names."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.errors import InputError

_ALIASES = {
    "id": ("qid", "question_id"),
    "context": ("passage", "paragraph", "contexts"),
    "question": ("query", "questions"),
    "answers": ("answer", "answer_text", "answers_text"),
    "answer_start": ("answers_answer_start", "answers_start", "start"),
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}
_CONTAINERS = ("data", "paragraphs", "qas")


@functools.lru_cache(maxsize=1024)
def field_name(key: str) -> str:
    """One spelling for each field, whatever its case, its punctuation or its usual synonym."""
    name = re.sub(r"[\W_]+", "_", key.lower()).strip("_")
    return _NAMES.get(name, name)


def examples_in(node: Any, place: str, inherited: Mapping[str, Any] | None = None) -> Iterator[Example]:
    """`place` says where the node is, for messages. A title or a context is inherited by the records under it."""
    if isinstance(node, list):
        for number, item in enumerate(node, 1):
            yield from examples_in(item, f"{place} {number}", inherited)
        return
    if not isinstance(node, dict):
        raise InputError(f"{place}: expected a record with a context and a question, found {node!r:.40}")
    record = {**(inherited or {}), **_renamed(node)}
    container = next((name for name in _CONTAINERS if isinstance(record.get(name), list)), None)
    if container:
        shared: dict[str, Any] = {name: record[name] for name in ("title", "context") if name in record}
        yield from examples_in(record[container], f"{place}, {container}", shared)
    elif set(record) != {"header"}:  # MRQA's first line
        yield _example(record, place)


def to_squad(examples: Sequence[Example]) -> dict[str, Any]:
    """The examples in SQuAD 2.0's layout, in their order."""

    def question(example: Example) -> dict[str, Any]:
        record: dict[str, Any] = {"id": example.id, "question": example.question}
        if example.answers is not None:
            answers = [
                {"text": text, "answer_start": -1 if start is None else start} for text, start in example.answers
            ]
            record |= {"answers": answers, "is_impossible": not answers}
        return record

    articles = []
    for title, article in itertools.groupby(examples, lambda example: example.title):
        groups = itertools.groupby(article, lambda example: example.context)
        paragraphs = [{"context": context, "qas": list(map(question, group))} for context, group in groups]
        articles.append({"title": title, "paragraphs": paragraphs})
    return {"version": "v2.0", "data": articles}


def _renamed(record: Mapping[str, Any]) -> dict[str, Any]:
    """Where a record has both a field's own name and a synonym, the own name wins."""
    return {field_name(key): record[key] for key in sorted(record, key=lambda key: key.lower() == field_name(key))}


def _example(record: Mapping[str, Any], place: str) -> Example:
    for name in ("question", "context"):
        if name not in record:
            raise InputError(f"{place}: there is no {name} field, only {', '.join(record) or 'an empty record'}")
        if not isinstance(record[name], str):
            raise InputError(f"{place}: the {name} must be text, not {record[name]!r:.40}")
    if not record["question"].strip():
        raise InputError(f"{place}: the question is empty; write it or remove the record")
    try:
        answers = _answers(record)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        raise InputError(
            f"{place}: cannot read the answers {record.get('answers')!r:.80}; each needs a text, and "
            "an answer_start, if given, must be a whole number"
        ) from None
    identifier = "" if record.get("id") is None else str(record["id"]).strip()
    return Example(identifier, record["context"], record["question"], answers, str(record.get("title") or "").strip())


def _answers(record: Mapping[str, Any]) -> tuple[Gold, ...] | None:
    if "answers" not in record and "detected_answers" not in record:
        return () if str(record.get("is_impossible")).lower() in ("true", "1") else None
    answers, starts = record.get("answers"), record.get("answer_start")
    if isinstance(answers, dict):  # Hugging Face: a list of texts and a list of offsets
        columns = _renamed(answers)
        answers, starts = columns["text"], columns.get("answer_start")
    pairs = []
    for answer, start in zip(_listed(answers), itertools.chain(_listed(starts), itertools.repeat(None)), strict=False):
        fields = _renamed(answer) if isinstance(answer, dict) else {"text": answer, "answer_start": start}
        pairs.append((fields["text"], fields.get("answer_start")))

    detected = _detected(record)
    pairs = detected + [pair for pair in pairs if pair[0] not in dict(detected)]
    return tuple(Gold(_text(text), _offset(start)) for text, start in pairs if _text(text).strip())


def _detected(record: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    """MRQA's answers as they stand in the context. Its span ends are inclusive."""
    detected = record.get("detected_answers") or []
    if isinstance(detected, dict):  # Hugging Face's copy has columns where MRQA has records.
        spans = [(span["start"][0], span["end"][0]) for span in detected["char_spans"]]
    else:
        spans = [answer["char_spans"][0] for answer in detected]
    return [(record["context"][start : end + 1], start) for start, end in spans]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError(value)
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


def _offset(value: Any) -> int | None:
    return None if str(value).strip().lower() in ("", "none", "nan") else int(float(value))
