"""Adds a frozen encoder's token features to batches. They are too large for a tensor of tf.data, so this is NumPy."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.batch import Inputs
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.rows import Rows
from rcqa_jax.text import hub
from rcqa_jax.text.encoder import Encoder

# Of a row's window and of its question.
RowFeatures = tuple[np.ndarray, np.ndarray]
# Texts are encoded and cached in groups of about this many, so that a stopped run loses little.
TEXTS_IN_A_GROUP = 2048


def with_features(inputs: Inputs, features_of: Callable[[int], RowFeatures]) -> Inputs:
    """The null token and padding get zeros."""
    slots = np.flatnonzero(inputs.question_length)
    found = dict(zip(slots, hub.threads().map(features_of, inputs.row[slots].tolist()), strict=True))
    size = (next(iter(found.values()), None) or features_of(0))[1].shape[1]
    contexts, questions = (np.zeros((*text.shape, size), np.int8) for text in (inputs.context, inputs.question))
    for slot, (context, question) in found.items():
        contexts[slot, 1 : 1 + len(context)], questions[slot, : len(question)] = context, question
    return inputs._replace(features=(contexts, questions))


def row_features(encoder: Encoder, corpus: Corpus, rows: Rows, row: int) -> RowFeatures:
    context, question = (encoder.features(corpus.spelled(text)) for text in rows.texts(row))
    return context, question


def stored_features(encoder: Encoder, corpus: Corpus, rows: Rows) -> Callable[[int], RowFeatures]:
    """Encodes each distinct window and question once, into the cache, from where they are mapped."""
    ranges = np.stack([[rows.context_start, rows.context_length], [rows.question_start, rows.question_length]])
    distinct, text_of = np.unique(ranges.transpose(2, 0, 1).reshape(-1, 2), axis=0, return_inverse=True)
    texts: list[np.ndarray] = []
    for first in tqdm(range(0, len(distinct), TEXTS_IN_A_GROUP), "encoding", delay=2, leave=False, disable=None):
        group = [
            corpus.spelled(corpus.tokens[start:][:length]) for start, length in distinct[first:][:TEXTS_IN_A_GROUP]
        ]
        name = hashlib.sha256(ascii((encoder.checksum, group)).encode()).hexdigest()[:24]
        table = _cached(files.cache_directory("features") / f"{name}.npy", encoder, group)
        texts += np.split(table, np.cumsum(list(map(len, group)))[:-1])
    pairs = text_of.reshape(-1, 2)
    return lambda row: (texts[pairs[row, 0]], texts[pairs[row, 1]])


def _cached(path: Path, encoder: Encoder, texts: list[tuple[str, ...]]) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError):  # not there yet, or cut off
        with files.atomic(path) as scratch:
            np.save(scratch, np.concatenate(list(hub.threads().map(encoder.read, texts))))
        return np.asarray(np.load(path, mmap_mode="r"))
