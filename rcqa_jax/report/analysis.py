"""What a model makes of a labelled corpus, question by question and in groups."""

import collections
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rcqa_jax import metrics
from rcqa_jax.config import settings
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.inference.answers import Answer, top_answers
from rcqa_jax.inference.comparison import groups_of, interval
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.inference.evaluation import evaluate
from rcqa_jax.report.attention import HeatMap, heat_maps
from rcqa_jax.storage.export import without_folders
from rcqa_jax.storage.trained import Trained

QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how many", "how much", "how")
_QUESTION_WORD = re.compile(rf"\b({'|'.join(QUESTION_WORDS)})(?:m|se)?\b")
ANSWER_LENGTHS = {"1 word": 1, "2 words": 2, "3 to 4 words": 4, "5 to 8 words": 8, "9 or more words": np.inf}


@dataclasses.dataclass(frozen=True)
class Analysis:
    name: str
    step: int
    settings: dict[str, Any]
    parameters: int
    log: list[dict[str, Any]]
    scores: dict[str, float]
    answers: list[Answer]
    f1s: np.ndarray
    heat_maps: list[HeatMap]

    @classmethod
    def of(
        cls, name: str, trained: Trained, log: list[dict[str, Any]], corpus: Corpus, drawn: Sequence[int]
    ) -> "Analysis":
        model = Ensemble([trained], backend="jax")  # which alone gives attention
        excerpts, outputs = model.point(corpus, progress=True)
        verdicts = model.verdicts(excerpts, outputs)
        answers = [top_answers(corpus, index, verdict, 1)[0] for index, verdict in enumerate(verdicts)]
        f1s = [
            metrics.exact_and_f1(example, answer.text)[1]
            for example, answer in zip(corpus.examples, answers, strict=True)
        ]
        scores = evaluate(excerpts, model.verdicts(excerpts, outputs), outputs)
        values = settings.flatten(without_folders(trained.config))
        size = sum(weight.size for weight in settings.flatten(trained.params).values())
        maps = heat_maps(model, corpus, drawn)
        return cls(name, trained.step, values, size, log, scores, answers, np.array(f1s), maps)


def differing_settings(analyses: Sequence[Analysis]) -> dict[str, list[str]]:
    keys = dict.fromkeys(key for analysis in analyses for key in analysis.settings)
    shown = {key: [_shown(analysis.settings.get(key)) for analysis in analyses] for key in keys}
    return {key: values for key, values in shown.items() if len(set(values)) > 1}


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def f1_differences(examples: Sequence[Example], analyses: Sequence[Analysis]) -> list[tuple[float, list[float] | None]]:
    """Of each model from the first, with its 95% interval."""
    differences = [100 * (analysis.f1s - analyses[0].f1s) for analysis in analyses]
    return [(float(each.mean()), interval(each, groups_of(examples))) for each in differences]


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
