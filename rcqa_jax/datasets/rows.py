"""Rows: what the network reads at once, a question with one window of its context."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.windows import Windows

NO_ANSWER = (0, 0)
# Under `long_contexts=auto`, the largest share of the questions that is dropped and not windowed.
DROPPABLE_SHARE = 0.01

# An example, a window's start and stop, and the answer's first and last token, if the window holds it.
Row = tuple[int, Sequence[int], tuple[int, int] | None]


@dataclasses.dataclass(frozen=True)
class Rows:
    """Starts are indices into `tokens`. A span counts from 1, after the null token that the lengths leave out."""

    tokens: np.ndarray
    example: np.ndarray
    context_start: np.ndarray
    context_length: np.ndarray
    question_start: np.ndarray
    question_length: np.ndarray
    span: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, rows: Sequence[Row]) -> "Rows":
        table = [
            (example, start, stop - start, *((gold[0] - start + 1, gold[1] - start + 1) if gold else NO_ANSWER))
            for example, (start, stop), gold in rows
        ]
        columns = np.array(table, np.int32).reshape(-1, 5)
        questions = corpus.question_of[columns[:, 0]]
        question_start, question_length = (
            x.astype(np.int32) for x in (corpus.bounds[questions], corpus.lengths(questions))
        )
        return cls(
            corpus.tokens, columns[:, 0], columns[:, 1], columns[:, 2], question_start, question_length, columns[:, 3:]
        )

    def __len__(self) -> int:
        return len(self.example)

    def texts(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of its window and of its question."""
        context, question = self.tokens[self.context_start[row] :], self.tokens[self.question_start[row] :]
        return context[: self.context_length[row]], question[: self.question_length[row]]


def training_rows(corpus: Corpus, config: DataConfig) -> tuple[Rows, collections.Counter[str]]:
    """The rows to train on, and how many questions were left out for each reason."""
    limit = config.max_context_tokens
    is_long = corpus.lengths(corpus.context_of) > limit
    use_windows = config.long_contexts == "window" or (
        config.long_contexts == "auto" and is_long.mean() > DROPPABLE_SHARE
    )
    windows = Windows(corpus, limit, stride=max(limit // 2, 1))
    question_lengths = corpus.lengths(corpus.question_of)
    rows: list[Row] = []
    dropped: collections.Counter[str] = collections.Counter()
    for index, example in enumerate(corpus.examples):
        gold = corpus.gold_span(index)
        if example.answers and gold is None:
            dropped["answer not in its context"] += 1
        elif question_lengths[index] > config.max_question_tokens:
            dropped[f"question over data.max_question_tokens={config.max_question_tokens}"] += 1
        elif gold and gold[1] - gold[0] >= config.max_answer_tokens:
            dropped[f"answer over data.max_answer_tokens={config.max_answer_tokens}"] += 1
        elif not is_long[index]:
            extent = corpus.extent(corpus.context_of[index])
            rows.append((index, (extent.start, extent.stop), gold))
        elif not use_windows:
            dropped[f"context over data.max_context_tokens={limit}"] += 1
        elif windowed := _training_windows(windows, index, gold):
            rows += windowed
        else:
            dropped["answer in no one window"] += 1
    return Rows.of(corpus, rows), dropped


def holds(windows: np.ndarray, gold: tuple[int, int]) -> np.ndarray:
    return (windows[:, 0] <= gold[0]) & (gold[1] < windows[:, 1])


def _training_windows(windows: Windows, index: int, gold: tuple[int, int] | None) -> list[Row]:
    """The likeliest window with the answer and the likeliest one without, so that abstentions do not swamp answers."""
    ranked = windows.of(index)[np.argsort(-windows.relevance(index), kind="stable")]
    if gold is None:
        return [(index, ranked[0], None)]
    positives, negatives = ranked[holds(ranked, gold)], ranked[(ranked[:, 1] <= gold[0]) | (gold[1] < ranked[:, 0])]
    if not len(positives):
        return []
    return [(index, positives[0], gold), *((index, window, None) for window in negatives[:1])]
