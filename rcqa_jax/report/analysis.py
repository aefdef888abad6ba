"""What a model makes of a labelled corpus, question by question and in groups."""

import collections
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rcqa_jax import metrics
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.inference.answers import Answer, top_answers
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.inference.evaluation import evaluate
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.storage.trained import Trained

QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how many", "how much", "how")
_QUESTION_WORD = re.compile(rf"\b({'|'.join(QUESTION_WORDS)})(?:m|se)?\b")
ANSWER_LENGTHS = {"1 word": 1, "2 words": 2, "3 to 4 words": 4, "5 to 8 words": 8, "9 or more words": np.inf}
# Heat maps are legible for short contexts only.
HEAT_MAP_EXAMPLES, HEAT_MAP_TOKENS = 2, 70


class HeatMap(NamedTuple):
    block: str
    question: str
    context: list[str]
    memory: list[str]
    weights: np.ndarray  # [context, memory]


@dataclasses.dataclass(frozen=True)
class Analysis:
    name: str
    step: int
    log: list[dict[str, Any]]
    scores: dict[str, float]
    answers: list[Answer]
    f1s: np.ndarray
    heat_maps: list[HeatMap]

    @classmethod
    def of(cls, name: str, trained: Trained, log: list[dict[str, Any]], corpus: Corpus) -> "Analysis":
        model = Ensemble([trained])
        excerpts, outputs = model.point(corpus, progress=True)
        verdicts = model.verdicts(excerpts, outputs)
        answers = [top_answers(corpus, index, verdict, 1)[0] for index, verdict in enumerate(verdicts)]
        f1s = [
            metrics.exact_and_f1(example, answer.text)[1]
            for example, answer in zip(corpus.examples, answers, strict=True)
        ]
        scores = evaluate(excerpts, model.verdicts(excerpts, outputs), outputs)
        return cls(name, trained.step, log, scores, answers, np.array(f1s), _heat_maps(model, corpus))


def question_word(example: Example) -> str:
    match = _QUESTION_WORD.search(example.question.lower())
    return match[1] if match else "other"


def answer_length(example: Example) -> str | None:
    if not example.answers:
        return None
    return next(name for name, most in ANSWER_LENGTHS.items() if len(example.answers[0].text.split()) <= most)


def answerability(example: Example) -> str:
    return "answerable" if example.answers else "unanswerable"


GROUPINGS: dict[str, tuple[Callable[[Example], str | None], Sequence[str]]] = {
    "Answerability": (answerability, ("answerable", "unanswerable")),
    "Answer length": (answer_length, tuple(ANSWER_LENGTHS)),
    "Question word": (question_word, (*QUESTION_WORDS, "other")),
}


def breakdowns(
    examples: Sequence[Example], analyses: Sequence[Analysis]
) -> dict[str, list[tuple[str, int, list[float]]]]:
    """For each way of grouping the questions: each group's name, its size, and each model's F1 on it."""
    tables = {}
    for title, (group_of, order) in GROUPINGS.items():
        members = collections.defaultdict(list)
        for index, example in enumerate(examples):
            members[group_of(example)].append(index)
        tables[title] = [
            (group, len(members[group]), [100 * float(each.f1s[members[group]].mean()) for each in analyses])
            for group in order
            if members[group]
        ]
    return tables


def _heat_maps(model: Ensemble, corpus: Corpus) -> list[HeatMap]:
    """For answerable questions on the contexts that are nearest to a legible length."""
    distance = np.abs(corpus.lengths(corpus.context_of) - HEAT_MAP_TOKENS * 3 // 4)
    order = sorted(range(len(corpus)), key=lambda index: (not corpus.examples[index].answers, distance[index]))
    _, firsts = np.unique(corpus.context_of[order], return_index=True)
    chosen = corpus.subset([order[first] for first in sorted(firsts)[:HEAT_MAP_EXAMPLES]], fingerprint="")
    short = dataclasses.replace(model.config.decode, window_tokens=HEAT_MAP_TOKENS, window_stride=HEAT_MAP_TOKENS // 2)
    excerpts = Excerpts.choose(chosen, short)
    rows, maps = excerpts.rows, model.scorers[0].attention(excerpts)

    def words(start: int, length: int) -> list[str]:
        return [chosen.words[token] for token in chosen.tokens[start : start + length]]

    heat_maps = []
    for row in excerpts.gold_rows:
        context = ["(no answer)", *words(rows.context_start[row], rows.context_length[row])]
        question = context[:1] * model.config.model.question_null
        question += words(rows.question_start[row], rows.question_length[row])
        for block, weights in maps[row].items():
            memory = context if weights[0, len(question) :].any() or "self" in block else question
            asked = chosen.examples[rows.example[row]].question
            heat_maps.append(
                HeatMap(block, asked, context, memory, weights[: len(context), : len(memory)].astype(float))
            )
    return heat_maps
