"""Questions with their contexts and gold answers, whatever file they came from."""

import collections
import hashlib
import logging
from collections.abc import Iterable
from typing import NamedTuple

from rcqa_jax.errors import InputError, first_few

log = logging.getLogger(__name__)


class Gold(NamedTuple):
    text: str
    start: int | None  # None where the text is not in its context


class Example(NamedTuple):
    id: str
    context: str
    question: str
    answers: tuple[Gold, ...] | None  # empty: unanswerable; None: unlabelled
    title: str = ""


def checked(examples: Iterable[Example], source: str) -> list[Example]:
    """Gives each example an id and each answer a true offset, and says what was mended. Contexts are never altered."""
    result = []
    mended: dict[str, list[str]] = collections.defaultdict(list)
    generated: collections.Counter[str] = collections.Counter()
    for example in examples:
        if not example.id:
            digest = hashlib.sha256(ascii((example.context, example.question)).encode()).hexdigest()[:16]
            generated[digest] += 1
            example = example._replace(id=digest if generated[digest] == 1 else f"{digest}-{generated[digest]}")
        if example.answers:
            located = tuple(_locate(answer, example.context) for answer in example.answers)
            for kind in {
                _mending(*pair)
                for pair in zip(example.answers, located, strict=True)
                if pair[1].start is None or pair[0] != pair[1]
            }:
                mended[kind].append(example.id)
            example = example._replace(answers=located)
        result.append(example)

    if not result:
        raise InputError(f"{source} holds no questions")
    repeated = [name for name, count in collections.Counter(example.id for example in result).items() if count > 1]
    if repeated:
        raise InputError(
            f"{source} has duplicate ids ({first_few(repeated)}). Predictions are keyed by id, so give each question "
            "its own, or leave the ids out"
        )
    if mended:
        log.warning(
            "%s: %s", source, "; ".join(f"{len(ids)} {kind} ({first_few(ids)})" for kind, ids in sorted(mended.items()))
        )
    return result


def require_labels(examples: Iterable[Example], source: str) -> None:
    unlabelled = [example.id for example in examples if example.answers is None]
    if unlabelled:
        raise InputError(
            f"{source} is unlabelled: {len(unlabelled)} questions have no answers field ({first_few(unlabelled)}). "
            "Add one, empty where there is no answer, or use `rcqa predict`"
        )


def _locate(answer: Gold, context: str) -> Gold:
    text, start = answer
    if start is not None and start >= 0 and context.startswith(text, start):
        return answer
    text, near = text.strip(), max(start or 0, 0)
    found = [place for place in (context.rfind(text, 0, near + len(text)), context.find(text, near)) if place >= 0]
    return Gold(text, min(found, key=lambda place: abs(place - near), default=None))


def _mending(given: Gold, located: Gold) -> str:
    if located.start is None:
        return "with an answer that is not in its context, which training leaves out"
    if given.start is None:
        return "with no offset, placed at the answer's first occurrence"
    return "with an offset moved to the answer's nearest occurrence"
