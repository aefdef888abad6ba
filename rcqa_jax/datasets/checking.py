"""Gives each example of a file an id and each answer a true offset, and says what was mended."""

import collections
import hashlib
import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.errors import InputError, first_few

log = logging.getLogger(__name__)


class Found(NamedTuple):
    """An example as its file has it."""

    example: Example | None  # None for a record that is left out
    name: str  # what messages call it: its row, or else its id or its place
    notes: tuple[str, ...] = ()  # for the summary


def checked(records: Iterable[Found], source: str, renumber: bool = False) -> list[Example]:
    """Contexts are never altered. `renumber` adds -2, -3 and so on to an id that has come before."""
    result, noted, uses = [], collections.defaultdict(list), collections.Counter[str]()
    for example, name, notes in records:
        if example and example.answers:
            located = tuple(_locate(answer, example.context) for answer in example.answers)
            notes += tuple(filter(None, map(_mending, example.answers, located)))
            example = example._replace(answers=located)
        for note in set(notes):
            noted[note].append(name)
        if example:
            stem = example.id or hashlib.sha256(ascii((example.context, example.question)).encode()).hexdigest()[:16]
            identifier, may_change = stem, renumber or not example.id
            while may_change and uses[identifier]:
                uses[stem] += 1
                identifier = f"{stem}-{uses[stem]}"
            uses[identifier] += 1
            result.append(example._replace(id=identifier))

    if not result:
        raise InputError(f"{source} holds no questions")
    if repeated := [name for name, count in collections.Counter(each.id for each in result).items() if count > 1]:
        raise InputError(
            f"{source} has duplicate ids ({first_few(repeated)}). Predictions are keyed by id, so give each question "
            "its own, as `rcqa convert FILE --renumber > NEW.json` does"
        )
    if noted:
        counts = (f"{len(names)} {note} ({first_few(names)})" for note, names in sorted(noted.items()))
        log.warning("%s: %s", source, "; ".join(counts))
    return result


def _locate(answer: Gold, context: str) -> Gold:
    text, start = answer.text, answer.start
    if start is not None and start >= 0 and context.startswith(text, start):
        return answer
    text = text.strip()
    if start is not None and start >= 0:
        for place in _other_countings(start, context):
            if context.startswith(text, place):
                return answer._replace(text=text, start=place)
    for pattern in (re.escape(text), "(?i:" + r"\s+".join(map(re.escape, text.split())) + ")"):
        if spans := [match.span(1) for match in re.finditer(f"(?=({pattern}))", context)]:
            if start is None or start < 0:
                first, end = next((span for span in spans if _is_whole(context, *span)), spans[0])
            else:
                first, end = min(spans, key=lambda span: abs(span[0] - start))
            return answer._replace(text=context[first:end], start=first)
    return answer._replace(text=text, start=None)


def _other_countings(offset: int, context: str) -> Iterator[int]:
    """Where an offset is if its tool counted a CRLF as one, or counted UTF-16 units or UTF-8 bytes."""
    yield offset
    place = offset
    for match in re.finditer("\r\n", context):
        place += match.start() < place
    yield place
    for encoding, size in (("utf-16-le", 2), ("utf-8", 1)):
        yield len(context.encode(encoding, "replace")[: offset * size].decode(encoding, "ignore"))


def _is_whole(context: str, start: int, end: int) -> bool:
    return not any(edge and context[edge - 1 : edge + 1].isalnum() and edge < len(context) for edge in (start, end))


def _mending(given: Gold, located: Gold) -> str | None:
    if located.start is None:
        return "with an answer that is not in its context, which training leaves out"
    if given.text.strip() != located.text.strip():
        return "with an answer that its context has in another letter case or spacing"
    if given.start is None:
        return "with no offset, placed at the answer's first occurrence"
    return "with an offset moved to the answer's nearest occurrence" if given.start != located.start else None
