"""An answer as people get it: a piece of their own text."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.inference.verdicts import Verdict
from rcqa_jax.metrics import normalized_words


@dataclasses.dataclass(frozen=True)
class Answer:
    """`context[start:end] == text` always holds. An abstention has the text "" and is scored as "no answer"."""

    text: str
    start: int
    end: int
    score: float
    no_answer_probability: float
    # Where the context came from files: the one that `start` and `end` refer to, and where the answer starts in it.
    file: str | None = None
    line: int | None = None
    page: int | None = None
    # The prose around it, without markup, and its range there. An abstention has the likeliest passage.
    passage: str | None = None
    highlight: tuple[int, int] | None = None
    # Whether the reader abstained, and this is only what it would say if it had to.
    is_guess: bool = False

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None and value is not False}


def top_answers(corpus: Corpus, example: int, verdict: Verdict, count: int) -> list[Answer]:
    """The verdict's own answer first, then other spans. No two overlap or say the same."""
    no_answer = verdict.candidates.no_answer
    abstention = [Answer("", 0, 0, no_answer, no_answer)] if verdict.abstains else []
    return list(itertools.islice(itertools.chain(abstention, _span_answers(corpus, example, verdict)), count))


def best_span_text(corpus: Corpus, example: int, verdict: Verdict) -> str:
    """The answer that would be given if abstaining were not allowed."""
    return next((answer.text for answer in _span_answers(corpus, example, verdict)), "")


def _span_answers(corpus: Corpus, example: int, verdict: Verdict) -> Iterator[Answer]:
    said = set()
    for span, score in verdict.candidates.ranked():
        start, end = corpus.characters(*span)
        text = corpus.examples[example].context[start:end]
        if (words := tuple(normalized_words(text))) not in said:
            said.add(words)
            yield Answer(text, start, end, score, verdict.candidates.no_answer, is_guess=verdict.abstains)
