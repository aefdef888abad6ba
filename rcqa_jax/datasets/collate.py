"""Builds a planned batch with NumPy. Inference uses this, and so does training where TensorFlow is not installed."""

import numpy as np

from rcqa_jax.batch import NULL_WORD, Batch, Words
from rcqa_jax.datasets.plan import FILLER, Planned, token_matrix
from rcqa_jax.datasets.rows import Rows


def collate(rows: Rows, words: Words, planned: Planned) -> Batch:
    """`words` describes every word of the corpus. A filler has no tokens and no weight."""
    chosen, is_real, shape = np.maximum(planned.rows, 0), planned.rows != FILLER, planned.shape
    context_length, question_length = rows.context_length[chosen] * is_real, rows.question_length[chosen] * is_real
    context = token_matrix(rows.tokens, rows.context_start[chosen], context_length, shape.context - 1)
    question = token_matrix(rows.tokens, rows.question_start[chosen], question_length, shape.question)
    tokens = np.concatenate([np.full((*chosen.shape, 1), NULL_WORD, np.int32), context, question], axis=-1)

    tables = np.zeros((len(chosen), shape.words), np.int32)
    for table, share in zip(tables, tokens, strict=True):
        distinct, positions = np.unique(share, return_inverse=True)
        table[: len(distinct)], share[:] = distinct, positions.reshape(share.shape)

    tokens, is_real = tokens.reshape(chosen.size, -1), is_real.ravel()
    return Batch(
        words=Words(*(column[tables.ravel()] for column in words)),
        context=tokens[:, : shape.context],
        context_length=context_length.ravel() + 1,
        question=tokens[:, shape.context :],
        question_length=question_length.ravel(),
        span=rows.span[chosen.ravel()] * is_real[:, None],
        weight=is_real.astype(np.float32),
        row=chosen.ravel().astype(np.int32),
    )
