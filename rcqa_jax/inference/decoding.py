"""From the network's start and end probabilities to candidate spans."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rcqa_jax.inference.excerpts import Excerpts

# The first and the last token, as indices into the corpus's tokens.
Span = tuple[int, int]
LogProbabilities = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Candidates:
    """What one model makes of one question, over all the windows that were read."""

    no_answer: float
    scores: np.ndarray  # [starts, lengths]: of the span from tokens[i] to tokens[i] + j, or 0 past the window's end
    tokens: np.ndarray
    # The probabilities of ending at each of `tokens`, and at the null token.
    ends: np.ndarray
    null_end: float

    @functools.cached_property
    def best(self) -> tuple[int, int] | None:
        """The place in `scores` of the best span. An empty context has none."""
        return divmod(int(self.scores.argmax()), self.scores.shape[1]) if self.scores.any() else None

    @property
    def best_score(self) -> float:
        return 0.0 if self.best is None else float(self.scores[self.best])

    def span(self, place: tuple[int, int]) -> Span:
        return int(self.tokens[place[0]]), int(self.tokens[place[0]]) + place[1]

    def ranked(self) -> Iterator[tuple[Span, float]]:
        """Spans that do not overlap, best first."""
        scores, lasts = self.scores.copy(), self.tokens[:, None] + np.arange(self.scores.shape[1])
        while scores.any():
            place = divmod(int(scores.argmax()), scores.shape[1])
            first, last = self.span(place)
            yield (first, last), float(scores[place])
            scores[(self.tokens[:, None] <= last) & (lasts >= first)] = 0


def span_probabilities(start: np.ndarray, end: np.ndarray, max_tokens: int) -> np.ndarray:
    """[i, j] is the probability of the span from i to i + j, given the log-probabilities of its two ends."""
    ends = sliding_window_view(np.append(end, np.full(max_tokens, -np.inf)), max_tokens)[: len(end)]
    return np.exp(start[:, None] + ends)  # In float64, where even a very unlikely span is above zero.


def _only_punctuation(is_punctuation: np.ndarray, max_tokens: int) -> np.ndarray:
    """Which spans, laid out as their probabilities are, hold nothing else."""
    spans = sliding_window_view(np.append(is_punctuation, np.ones(max_tokens, bool)), max_tokens)
    return np.logical_and.accumulate(spans[: len(is_punctuation)], axis=1)


def candidates(excerpts: Excerpts, outputs: Sequence[LogProbabilities], example: int, max_tokens: int) -> Candidates:
    """Spans count for their window's weight, and so does a window's belief that there is an answer."""
    rows = [row for row in excerpts.rows_of(example) if excerpts.weights[row]]
    weights = excerpts.weights[rows]
    starts, ends = zip(*(outputs[row] for row in rows), strict=True)
    nulls = np.exp([float(start[0]) + float(end[0]) for start, end in zip(starts, ends, strict=True)])
    bands = [span_probabilities(start[1:], end[1:], max_tokens) for start, end in zip(starts, ends, strict=True)]
    for row, band in zip(rows, bands, strict=True):
        tokens = excerpts.corpus.tokens[excerpts.rows.context_start[row] :][: len(band)]
        band[_only_punctuation(excerpts.corpus.is_punctuation[tokens], max_tokens)] = 0
    tokens = np.concatenate([excerpts.rows.context_start[row] + np.arange(len(outputs[row][0]) - 1) for row in rows])
    weighted = (
        np.concatenate([weight * band for weight, band in zip(weights, bands, strict=True)]),
        np.concatenate([weight * np.exp(end[1:]) for weight, end in zip(weights, ends, strict=True)]),
    )
    # Where windows overlap, a span has one place, with the best of its scores.
    order = np.argsort(tokens, kind="stable")
    distinct, firsts = np.unique(tokens[order], return_index=True)
    scores, end_scores = (np.maximum.reduceat(each[order], firsts) if len(rows) > 1 else each for each in weighted)
    no_answer = float((1 - weights + weights * nulls).min())
    return Candidates(no_answer, scores, distinct, end_scores, null_end=float(np.exp(ends[0][0])))
