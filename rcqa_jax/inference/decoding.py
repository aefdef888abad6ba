"""From the network's start and end probabilities to candidate spans."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rcqa_jax.inference.excerpts import Excerpts

# The first and the last token, as indices into the corpus's tokens.
Span = tuple[int, int]
# Under the everyday rule, a span's probability is multiplied by that of not being a near miss to this power.
NEAR_MISS_POWER = 0.5


class LogProbabilities(NamedTuple):
    """One row of the network's `Spans`, without padding."""

    start: np.ndarray
    end: np.ndarray
    doubts: np.ndarray | None = None

    def everyday(self) -> "LogProbabilities":
        """With only an irrelevant context for "no answer". A near miss makes the spans less likely, and no more."""
        if self.doubts is None:
            return self
        irrelevant, no_near_miss = -np.logaddexp(0, self.doubts * [-1, 1])
        start, end = (np.append(irrelevant / 2, x[1:] - (1 - NEAR_MISS_POWER) * no_near_miss / 2) for x in self[:2])
        return LogProbabilities(start, end)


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
    # In float64, where even a very unlikely span is above zero.
    return np.exp(start, dtype=float)[:, None] * _ahead(np.exp(end, dtype=float), max_tokens, 0)


def _ahead(values: np.ndarray, count: int, filler: float) -> np.ndarray:
    """[i, j] is values[i + j]."""
    padded = np.concatenate([values, np.full(count, filler, values.dtype)])
    return np.ndarray((len(values), count), padded.dtype, padded, strides=padded.strides * 2)


def _allowed_spans(excerpts: Excerpts, row: int, output: LogProbabilities, max_tokens: int) -> np.ndarray:
    """The probabilities of the spans that hold more than punctuation, and stay within one stretch."""
    band = span_probabilities(output[0][1:], output[1][1:], max_tokens)
    extent = slice(excerpts.rows.context_start[row], excerpts.rows.context_start[row] + len(band))
    words = (~excerpts.corpus.is_punctuation[excerpts.corpus.tokens[extent]]).cumsum()
    band *= _ahead(words, max_tokens, 0) > np.append(0, words[:-1])[: len(band), None]
    if excerpts.stretches is not None:
        stretch = excerpts.stretches[extent]
        band *= (_ahead(stretch, max_tokens, -1) == stretch[:, None]) & (stretch[:, None] >= 0)
    return band


def candidates(
    excerpts: Excerpts, outputs: Sequence[LogProbabilities] | Mapping[int, LogProbabilities], example: int
) -> Candidates:
    """Spans count for their window's weight, and so does a window's belief that there is an answer."""
    rows = [row for row in excerpts.rows_of(example) if excerpts.weights[row]]
    weights = excerpts.weights[rows]
    max_tokens = max(min(excerpts.max_answer_tokens, excerpts.rows.context_length[rows].max()), 1)
    nulls = np.exp([float(outputs[row][0][0]) + float(outputs[row][1][0]) for row in rows])
    tokens = np.concatenate([excerpts.rows.context_start[row] + np.arange(len(outputs[row][0]) - 1) for row in rows])
    scores = np.concatenate(
        [excerpts.weights[row] * _allowed_spans(excerpts, row, outputs[row], max_tokens) for row in rows]
    )
    ends = np.concatenate([excerpts.weights[row] * np.exp(outputs[row][1][1:]) for row in rows])
    if len(rows) > 1 and len(tokens):  # Where windows overlap, a span has one place, with the best of its scores.
        order = np.argsort(tokens, kind="stable")
        tokens, firsts = np.unique(tokens[order], return_index=True)
        scores, ends = (np.maximum.reduceat(each[order], firsts) for each in (scores, ends))
    no_answer = float((1 - weights + weights * nulls).min())
    return Candidates(no_answer, scores, tokens, ends, null_end=float(np.exp(outputs[rows[0]][1][0])))
