"""Chooses the windows that are read for each question, and how much each counts."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from rcqa_jax.config import DecodeConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.rows import Row, Rows, holds
from rcqa_jax.datasets.windows import Windows, overlapping
from rcqa_jax.errors import InputError

MAX_QUESTION_TOKENS = 256
# Windows that would count for less than this, or that rank below so many others, are not read at all.
MIN_WEIGHT = 0.02
MAX_WINDOWS = 16


@dataclasses.dataclass(frozen=True)
class Excerpts:
    corpus: Corpus
    rows: Rows
    weights: np.ndarray  # of each row; a question's best window has 1
    bounds: np.ndarray  # example i has the rows from bounds[i] to bounds[i + 1]
    gold_rows: list[int]  # for each question whose gold answer can be scored, the row that it is scored in
    max_answer_tokens: int
    is_searched: Sequence[bool]  # for each question, whether its windows were chosen among several
    # For each token, the stretch of prose that an answer must stay within, or -1. None allows any span.
    stretches: np.ndarray | None = None

    @classmethod
    def choose(cls, corpus: Corpus, config: DecodeConfig) -> "Excerpts":
        check_questions(corpus)
        windows = Windows(corpus, config.window_tokens, config.window_stride)
        rows: list[Row] = []
        weights: list[float] = []
        bounds, gold_rows, is_searched = [0], [], []
        for index, example in enumerate(corpus.examples):
            relevance = windows.relevance(index)
            order = np.argsort(-relevance, kind="stable")
            ranked, weight = windows.of(index)[order], search_weights(relevance[order], config.search_temperature)
            is_searched.append(len(ranked) > 1)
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
        chosen = Rows.of(corpus, rows), np.array(weights), np.array(bounds)
        return cls(corpus, *chosen, gold_rows, config.max_answer_tokens, is_searched)

    @classmethod
    def of_passages(
        cls, corpus: Corpus, starts: Sequence[int], weights: np.ndarray, stretches: np.ndarray, config: DecodeConfig
    ) -> "Excerpts":
        """For one question, whose context is made of passages. `starts` and `stretches` are in characters."""
        check_questions(corpus)
        extent = corpus.extent(0)
        cuts = corpus.offsets[extent].searchsorted(starts).tolist()
        windows = [
            (window, weight)
            for start, stop, weight in zip(cuts, cuts[1:], weights, strict=False)
            for window in overlapping(start, stop, config.window_tokens, config.window_stride)
        ]
        stretch = stretches[:, 0].searchsorted(corpus.offsets[extent], side="right") - 1
        stretch[corpus.ends[extent] > stretches[stretch, 1]] = -1
        rows = Rows.of(corpus, [(0, window, None) for window, _ in windows])
        chosen = rows, np.array([weight for _, weight in windows]), np.array([0, len(rows)])
        return cls(corpus, *chosen, [], config.max_answer_tokens, [len(rows) > 1], stretch)

    def rows_of(self, example: int) -> range:
        return range(self.bounds[example], self.bounds[example + 1])

    def windows_of(self, example: int) -> Iterator[tuple[int, int]]:
        """The characters that each of its rows reads, the likeliest first."""
        for row in self.rows_of(example):
            if length := self.rows.context_length[row]:
                yield self.corpus.characters(self.rows.context_start[row], self.rows.context_start[row] + length - 1)


def search_weights(scores: np.ndarray, temperature: float) -> np.ndarray:
    """For scores in falling order. A reader can be confidently wrong on an unrelated window."""
    weights = np.exp((scores - scores[:1]) / temperature)
    return np.where((weights < MIN_WEIGHT) | (np.arange(len(weights)) >= MAX_WINDOWS), 0, weights)


def check_questions(corpus: Corpus) -> None:
    for example, length in zip(corpus.examples, corpus.lengths(corpus.question_of), strict=True):
        if not 0 < length <= MAX_QUESTION_TOKENS:
            name = f"question {example.id}" if example.id else "the question"
            raise InputError(
                f"{name} has {length} tokens, over the limit of {MAX_QUESTION_TOKENS}; is it swapped with its context?"
                if length
                else f"{name} is empty"
            )
