"""What each attention block looks at, for a few questions."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.errors import InputError, first_few
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.inference.excerpts import Excerpts

# Heat maps are legible for short contexts only.
EXAMPLES, TOKENS = 2, 70


class HeatMap(NamedTuple):
    block: str
    question: str
    context: list[str]
    memory: list[str]
    weights: np.ndarray  # [context, memory]


def chosen_questions(corpus: Corpus, names: Sequence[str]) -> list[int]:
    """Those named by their id or their words, or else answerable ones on the contexts nearest to a legible length."""
    if names:
        return list(dict.fromkeys(_named(corpus, name) for name in names))
    distance = np.abs(corpus.lengths(corpus.context_of) - TOKENS * 3 // 4)
    order = sorted(range(len(corpus)), key=lambda index: (not corpus.examples[index].answers, distance[index]))
    _, firsts = np.unique(corpus.context_of[order], return_index=True)
    return [order[first] for first in sorted(firsts)[:EXAMPLES]]


def heat_maps(model: Ensemble, corpus: Corpus, questions: Sequence[int]) -> list[HeatMap]:
    """Each on the window that holds its answer, or else on the likeliest."""
    chosen = corpus.subset(questions, fingerprint="")
    short = dataclasses.replace(model.config.decode, window_tokens=TOKENS, window_stride=TOKENS // 2)
    excerpts = Excerpts.choose(chosen, short)
    rows, maps = excerpts.rows, model.scorers[0].attention(excerpts)

    def words(start: int, length: int) -> list[str]:
        return [chosen.words[token] for token in chosen.tokens[start : start + length]]

    shown = []
    for index, example in enumerate(chosen.examples):
        row = min(excerpts.rows_of(index), key=lambda row: row not in excerpts.gold_rows)
        context = ["(no answer)", *words(rows.context_start[row], rows.context_length[row])]
        question = context[:1] * model.config.model.question_null
        question += words(rows.question_start[row], rows.question_length[row])
        for block, weights in maps[row].items():
            looks_past_question = len(context) <= len(question) or weights[0, len(question) :].any()
            memory = context if len(weights) == weights.shape[1] and looks_past_question else question
            visible = weights[: len(context), : len(memory)].astype(float)
            shown.append(HeatMap(block, example.question, context, memory[: visible.shape[1]], visible))
    return shown


def _named(corpus: Corpus, name: str) -> int:
    wanted, examples = " ".join(name.lower().split()), list(enumerate(corpus.examples))
    found = (
        [index for index, example in examples if example.id == name]
        or [index for index, example in examples if wanted == " ".join(example.question.lower().split())]
        or [index for index, example in examples if wanted in " ".join(example.question.lower().split())]
    )
    if len(found) != 1:
        ids = first_few(corpus.examples[index].id for index in found)
        problem = f"fits {len(found)} questions ({ids})" if found else "fits no question of the data"
        raise InputError(f"--question {name!r} {problem}; give one's id, or words that only it has")
    return found[0]
