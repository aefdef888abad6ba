"""Finds the examples in nested records. SQuAD, Hugging Face and MRQA differ only in nesting and in names."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rcqa_jax.datasets.checking import Found
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.datasets.formats import tools
from rcqa_jax.datasets.formats.answers import gold_answers
from rcqa_jax.datasets.formats.fields import renamed
from rcqa_jax.errors import InputError

MAX_DEPTH = 50
_CONTAINERS = ("data", "paragraphs", "qas")

Record = dict[str, Any]


def examples_in(node: Any, place: str) -> Iterator[Found]:
    """`place` says where the node is, for messages."""
    records = list(_records(node, place, {}, depth=0))
    found = (example_of(record, where) for where, record in records)
    # Label Studio gives a task one record for each of its annotations.
    return merged(found) if any("annotation_id" in record for _, record in records) else found


def merged(records: Iterable[Found]) -> Iterator[Found]:
    """Records that share an id, a context and a question give it all their answers."""
    by_question: dict[object, Found] = {}
    for number, found in enumerate(records):
        example = found.example
        key = example[:3] if example and example.id and example.answers is not None else number
        if example and (first := by_question.get(key)) and first.example:
            earlier, later = first.example.answers or (), example.answers or ()
            doubt = ("with an answer in one record and none in another; the answer counts",)
            notes = first.notes + found.notes + doubt * (bool(earlier) != bool(later))
            found = Found(first.example._replace(answers=earlier + later), first.name, notes)
        by_question[key] = found
    yield from by_question.values()


def _records(node: Any, place: str, inherited: Mapping[str, Any], depth: int) -> Iterator[tuple[str, Record]]:
    """A title or a context is inherited by the records under it."""
    if depth > MAX_DEPTH:
        raise RecursionError(depth)
    if isinstance(node, list):
        for number, item in enumerate(node, 1):
            yield from _records(item, f"{place} {number}", inherited, depth + 1)
        return
    if not isinstance(node, dict):
        raise InputError(f"{place}: expected a record with a context and a question, found {node!r:.40}")
    record = {**inherited, **renamed(node)}
    if (rows := tools.frame_rows(record)) is not None:
        yield from _records(rows, f"{place}, row", inherited, depth + 1)
    elif container := next((name for name in _CONTAINERS if isinstance(record.get(name), list)), None):
        shared: Record = {name: record[name] for name in ("title", "context") if name in record}
        yield from _records(record[container], f"{place}, {container}", shared, depth + 1)
    elif set(record) != {"header"}:  # MRQA's first line
        yield place, record


def to_squad(examples: Sequence[Example]) -> dict[str, Any]:
    """The examples in SQuAD 2.0's layout, in their order."""

    def question(example: Example) -> dict[str, Any]:
        record: dict[str, Any] = {"id": example.id, "question": example.question}
        if example.answers is not None:
            answers = [_squad_answer(gold) for gold in example.answers if gold.is_scored]
            record |= {"answers": answers, "is_impossible": not answers}
            if spans := [_mrqa_span(gold) for gold in example.answers if not gold.is_scored]:
                record["detected_answers"] = spans
        return record

    articles = []
    for title, article in itertools.groupby(examples, lambda example: example.title):
        groups = itertools.groupby(article, lambda example: example.context)
        paragraphs = [{"context": context, "qas": list(map(question, group))} for context, group in groups]
        articles.append({"title": title, "paragraphs": paragraphs})
    return {"version": "v2.0", "data": articles}


def _squad_answer(gold: Gold) -> Record:
    return {"text": gold.text, "answer_start": -1 if gold.start is None else gold.start}


def _mrqa_span(gold: Gold) -> Record:
    return {"text": gold.text, "char_spans": [[gold.start, (gold.start or 0) + len(gold.text) - 1]]}


def example_of(record: Record, place: str) -> Found:
    try:
        record = tools.ordinary(record)
    except tools.LeftOut as reason:
        return Found(None, place, (str(reason),))
    except (TypeError, AttributeError):
        raise InputError(f"{place}: it looks like a task of Label Studio, but its annotations cannot be read") from None
    for name in ("question", "context"):
        if name not in record:
            raise InputError(f"{place}: there is no {name} field, only {', '.join(record) or 'an empty record'}")
        if not isinstance(record[name], str):
            raise InputError(f"{place}: the {name} must be text, not {record[name]!r:.40}")
    if not record["question"].strip():
        raise InputError(f"{place}: the question is empty; write it or remove the record")
    notes: list[str] = []
    try:
        answers = gold_answers(record, notes)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        raise InputError(
            f"{place}: cannot read the answers {record.get('answers')!r:.80}; each needs a text, or a start and an end "
            "inside the context, and an offset must be a whole number"
        ) from None
    identifier = "" if record.get("id") is None else str(record["id"]).strip()
    title = str(record.get("title") or "").strip()
    return Found(
        Example(identifier, record["context"], record["question"], answers, title), identifier or place, (*notes,)
    )
