"""Questions with their contexts and gold answers, whatever file they came from."""

from collections.abc import Iterable
from typing import NamedTuple

from rcqa_jax.errors import InputError, first_few


class Gold(NamedTuple):
    text: str
    start: int | None  # None where the text is not in its context
    is_scored: bool = True  # False for a span that is only to be trained on


class Example(NamedTuple):
    id: str
    context: str
    question: str
    answers: tuple[Gold, ...] | None  # empty: unanswerable; None: unlabelled
    title: str = ""


def require_labels(examples: Iterable[Example], source: str) -> None:
    unlabelled = [example.id for example in examples if example.answers is None]
    if unlabelled:
        raise InputError(
            f"{source} is unlabelled: {len(unlabelled)} questions have no answers field ({first_few(unlabelled)}). "
            "Add one, empty where there is no answer; or set data.teacher to train on them, or use `rcqa predict`"
        )
