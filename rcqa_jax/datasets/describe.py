"""A prepared dataset in figures: counts, lengths, what training leaves out, and how many words have vectors."""

from collections.abc import Mapping

import numpy as np
from tabulate import tabulate

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.text.vectors import Vectors


def describe(splits: Mapping[str, Corpus], vectors: Vectors) -> str:
    columns = [_figures(corpus, vectors) for corpus in splits.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return tabulate(rows, ["", *splits], disable_numparse=True, colalign=["left", *["right"] * len(splits)])


def describe_rows(rows: int, questions: int, dropped: Mapping[str, int]) -> str:
    reasons = "; ".join(f"{count:,} for {reason}" for reason, count in dropped.items()) or "none"
    return f"Training on {rows:,} examples from {questions:,} questions. Dropped: {reasons}."


def _figures(corpus: Corpus, vectors: Vectors) -> dict[str, str]:
    known = np.array([vectors.row(word) > 0 for word in corpus.words])
    spans = np.array([span for index in range(len(corpus)) if (span := corpus.gold_span(index))]).reshape(-1, 2)
    return {
        "questions": f"{len(corpus):,}",
        "unanswerable": f"{sum(not example.answers for example in corpus.examples):,}",
        "contexts": f"{len(set(corpus.context_of)):,}",
        "context tokens (mean, 99%, most)": _spread(corpus.lengths(corpus.context_of)),
        "question tokens": _spread(corpus.lengths(corpus.question_of)),
        "answer tokens": _spread(spans[:, 1] - spans[:, 0] + 1),
        "distinct words": f"{len(known) - 1:,}",
        "distinct words with a vector": f"{known[1:].mean():.1%}",
        "tokens with a vector": f"{known[corpus.tokens].mean():.1%}",
    }


def _spread(lengths: np.ndarray) -> str:
    return f"{lengths.mean():.1f}, {np.quantile(lengths, 0.99):.0f}, {lengths.max()}" if len(lengths) else "-"
