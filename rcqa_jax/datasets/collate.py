"""Lays out a planned batch. It is written once, for NumPy and for the copy of NumPy's API that runs in tf.data."""

from typing import Any

import numpy as np

from rcqa_jax.batch import NULL_WORD, Batch, Inputs, Targets, Tensor, Words
from rcqa_jax.datasets.plan import FILLER, Planned, token_matrix
from rcqa_jax.datasets.rows import Rows

_AFTER_EVERY_WORD = np.iinfo(np.int32).max


def collate(rows: Rows, words: Words, planned: Planned, xp: Any = np) -> Batch:
    """`words` describes every word of the corpus. A filler has no tokens and no weight."""
    slots, shape = xp.reshape(planned.rows, [-1]), planned.shape
    chosen, is_real = _int32(xp.maximum(slots, 0), xp), _int32(xp.not_equal(slots, FILLER), xp)
    context_length, question_length = (
        xp.take(n, chosen) * is_real for n in (rows.context_length, rows.question_length)
    )
    context = token_matrix(rows.tokens, xp.take(rows.context_start, chosen), context_length, shape.context - 1, xp)
    question = token_matrix(rows.tokens, xp.take(rows.question_start, chosen), question_length, shape.question, xp)
    tokens = xp.concatenate([xp.full_like(chosen, NULL_WORD)[:, None], context, question], axis=1)

    tables, positions = _distinct(xp.reshape(tokens, [xp.size(planned.rows[:, 0]), -1]), shape.words, xp)
    positions = xp.reshape(positions, [xp.size(chosen), -1])
    inputs = Inputs(
        words=Words(*(xp.take(column, xp.reshape(tables, [-1]), axis=0) for column in words)),
        context=positions[:, : shape.context],
        context_length=context_length + 1,
        question=positions[:, shape.context :],
        question_length=question_length,
        row=chosen,
    )
    span = xp.take(rows.span, chosen, axis=0) * is_real[:, None]
    return Batch(inputs, Targets(span, weight=xp.asarray(is_real, np.float32)))


def _distinct(shares: Tensor, size: Tensor, xp: Any) -> tuple[Tensor, Tensor]:
    """Each device's distinct words in order, padded to `size` with the null word, and each token's place among them."""
    order = xp.argsort(shares, axis=1)
    ordered = xp.take_along_axis(shares, order, axis=1)
    is_new = xp.not_equal(ordered, xp.concatenate([ordered[:, :1] - 1, ordered[:, :-1]], axis=1))
    places = xp.take_along_axis(xp.cumsum(_int32(is_new, xp), axis=1) - 1, xp.argsort(order, axis=1), axis=1)
    firsts = xp.sort(xp.where(is_new, ordered, xp.full_like(ordered, _AFTER_EVERY_WORD)), axis=1)
    tables = firsts * _int32(xp.not_equal(firsts, _AFTER_EVERY_WORD), xp)
    return xp.pad(tables, [[0, 0], [0, size]], "constant")[:, :size], _int32(places, xp)


def _int32(values: Tensor, xp: Any) -> Tensor:
    return xp.asarray(values, np.int32)
