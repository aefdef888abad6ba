"""Chooses the windows that are read for each question, and how much each counts."""

import dataclasses

import numpy as np

from rcqa_jax.config import DecodeConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.rows import Row, Rows, holds
from rcqa_jax.datasets.windows import Windows
from rcqa_jax.errors import InputError

MAX_QUESTION_TOKENS = 256
# A reader trained on single paragraphs is confidently wrong on unrelated ones. So a window counts for
# exp((its BM25 - the best BM25) / TEMPERATURE), and those that would count for little are not read at all.
TEMPERATURE = 2.0
MIN_WEIGHT = 0.02
MAX_WINDOWS = 16


@dataclasses.dataclass(frozen=True)
class Excerpts:
    corpus: Corpus
    rows: Rows
    weights: np.ndarray  # of each row; a question's best window has 1
    bounds: np.ndarray  # example i has the rows from bounds[i] to bounds[i + 1]
    gold_rows: list[int]  # for each question whose gold answer can be scored, the row that it is scored in

    @classmethod
    def choose(cls, corpus: Corpus, config: DecodeConfig) -> "Excerpts":
        check_questions(corpus)
        windows = Windows(corpus, config.window_tokens, config.window_stride)
        rows: list[Row] = []
        weights: list[float] = []
        bounds, gold_rows = [0], []
        for index, example in enumerate(corpus.examples):
            relevance = windows.relevance(index)
            order = np.argsort(-relevance, kind="stable")
            ranked, weight = windows.of(index)[order], np.exp((relevance[order] - relevance.max()) / TEMPERATURE)
            weight[(weight < MIN_WEIGHT) | (np.arange(len(weight)) >= MAX_WINDOWS)] = 0
            gold = corpus.gold_span(index)
            holders = np.flatnonzero(holds(ranked, gold)) if gold else [0] if example.answers == () else []
            gold_rank = holders[0] if len(holders) else None
            for rank in range(len(ranked)):
                # The gold window is read for the NLL even at weight 0, where it cannot change the answer.
                if rank == gold_rank:
                    gold_rows.append(len(rows))
                elif not weight[rank]:
                    continue
                rows.append((index, ranked[rank], gold if rank == gold_rank else None))
                weights.append(weight[rank])
            bounds.append(len(rows))
        return cls(corpus, Rows.of(corpus, rows), np.array(weights), np.array(bounds), gold_rows)

    def rows_of(self, example: int) -> range:
        return range(self.bounds[example], self.bounds[example + 1])


def check_questions(corpus: Corpus) -> None:
    for example, length in zip(corpus.examples, corpus.lengths(corpus.question_of), strict=True):
        if not 0 < length <= MAX_QUESTION_TOKENS:
            name = f"question {example.id}" if example.id else "the question"
            raise InputError(
                f"{name} has {length} tokens, over the limit of {MAX_QUESTION_TOKENS}; is it swapped with its context?"
                if length
                else f"{name} is empty"
            )
