"""Answers questions about people's own text or index, and gives each answer its place there."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rcqa_jax.config import DecodeConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.documents.formats import MAX_CHARACTERS
from rcqa_jax.documents.passages import Passage
from rcqa_jax.documents.store import Store
from rcqa_jax.errors import InputError
from rcqa_jax.inference import faq
from rcqa_jax.inference.answers import Answer, top_answers
from rcqa_jax.inference.ensemble import EVERYDAY, Ensemble
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.inference.retrieval import retrieve
from rcqa_jax.text.tokens import ASKING_TOKENIZERS, DOCUMENT_BREAK, with_stops

MAX_QUESTION_CHARACTERS = 10_000
# How many guesses people are shown after an abstention, at least.
GUESSES = 3


@dataclasses.dataclass(frozen=True)
class Wishes:
    top_k: int = 1
    threshold: float | None = None
    rule: str = EVERYDAY
    decode: DecodeConfig | None = None  # in place of the model's own

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise InputError(f"top_k must be at least 1, not {self.top_k}")


class Found(NamedTuple):
    answer: Answer
    passage: Passage | None = None  # in an index


def ask_texts(ensemble: Ensemble, pairs: Sequence[tuple[str, str]], wishes: Wishes) -> list[list[Answer]]:
    for _, context in pairs:
        if len(context) > MAX_CHARACTERS:
            raise InputError(
                f"the text is over the limit of {MAX_CHARACTERS:,} characters; split it, and index the parts"
            )
    corpus = tokenised(ensemble, pairs)
    excerpts = Excerpts.choose(corpus, wishes.decode or ensemble.config.decode)
    verdicts = ensemble.verdicts(excerpts, ensemble.read(excerpts), wishes.threshold, wishes.rule)
    return [
        [_in_its_window(answer, excerpts, index) for answer in top_answers(corpus, index, verdict, wishes.top_k)]
        for index, verdict in enumerate(verdicts)
    ]


def ask_index(ensemble: Ensemble, question: str, store: Store, wishes: Wishes) -> list[Found]:
    check_question(question)
    decode = wishes.decode or ensemble.config.decode
    passages, weights = retrieve(store, question, ensemble.encoder, decode.search_temperature)
    if not passages:
        return [Found(answer) for answer in ask_texts(ensemble, [(question, "")], wishes)[0]]
    if entry := faq.matching_entry(question, passages):
        # The others stay as further answers, and cannot come first.
        weights = np.where(np.arange(len(passages)) == entry[0], 1, weights / 100)
    excerpts, starts = passage_excerpts(ensemble, question, passages, weights, decode)
    (verdict,) = ensemble.verdicts(excerpts, ensemble.read(excerpts), wishes.threshold, wishes.rule)

    found = []
    for answer in top_answers(excerpts.corpus, 0, verdict, wishes.top_k + 1):
        place = bisect.bisect_right(starts, answer.start) - 1
        found.append(_placed(answer, passages[place], answer.start - starts[place], answer.end - starts[place]))
    if not found[0].answer.text:
        likeliest = found[:2][-1].passage or passages[0]
        found[0] = Found(dataclasses.replace(found[0].answer, passage=likeliest.text), likeliest)
    if entry:
        found = _led_by_entry(found, passages[entry[0]], entry[1], wishes.threshold)
    return found[: wishes.top_k]


def passage_excerpts(
    ensemble: Ensemble, question: str, passages: Sequence[Passage], weights: np.ndarray, decode: DecodeConfig
) -> tuple[Excerpts, list[int]]:
    """The passages as one context, and where each starts in it."""
    starts = [0, *itertools.accumulate(len(passage.text) + len(DOCUMENT_BREAK) for passage in passages)]
    corpus = tokenised(ensemble, [(question, DOCUMENT_BREAK.join(passage.text for passage in passages))], stops=True)
    stretches = [(at + a, at + b) for at, passage in zip(starts, passages, strict=False) for a, b in passage.stretches]
    return Excerpts.of_passages(corpus, starts, weights, np.array(stretches), decode), starts


def tokenised(ensemble: Ensemble, pairs: Sequence[tuple[str, str]], stops: bool = False) -> Corpus:
    for question, _ in pairs:
        check_question(question)
    data, examples = ensemble.config.data, [Example("", context, question, None) for question, context in pairs]
    split = ASKING_TOKENIZERS[data.tokens]
    return Corpus.from_examples(examples, data.language, split=functools.partial(with_stops, split) if stops else split)


def check_question(question: str) -> None:
    if not isinstance(question, str):
        raise TypeError(f"a question is a string, not {type(question).__name__}")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"the question has {len(question):,} characters; is it swapped with its context?")


def _in_its_window(answer: Answer, excerpts: Excerpts, example: int) -> Answer:
    """An abstention gets the likeliest window."""
    for start, end in excerpts.windows_of(example):
        if not answer.text or (start <= answer.start and answer.end <= end):
            highlight = (answer.start - start, answer.end - start) if answer.text else None
            passage = excerpts.corpus.examples[example].context[start:end]
            return dataclasses.replace(answer, passage=passage, highlight=highlight)
    return answer


def _placed(answer: Answer, passage: Passage, start: int, end: int) -> Found:
    if not answer.text:
        return Found(answer)
    place = passage.place(start, end)._asdict()
    return Found(
        dataclasses.replace(answer, **place, file=passage.file, passage=passage.text, highlight=(start, end)), passage
    )


def _led_by_entry(found: list[Found], entry: Passage, likeness: float, threshold: float | None) -> list[Found]:
    """Where the network marks nothing under a heading that asks the question, its first sentence is the answer."""
    first, no_answer = found[0], min(found[0].answer.no_answer_probability, 1 - likeness)
    if (first.answer.text and first.passage is entry) or (threshold is not None and no_answer > threshold):
        return found
    start, end = faq.opening(entry) or (0, 0)
    lead = _placed(Answer(entry.text[start:end], 0, 0, likeness / 2, no_answer), entry, start, end)
    others = [
        Found(dataclasses.replace(answer, no_answer_probability=no_answer, is_guess=False), passage)
        for answer, passage in found
        if answer.highlight and not (passage is entry and answer.highlight[0] < end) and answer.score <= likeness / 2
    ]
    return [lead, *others]
