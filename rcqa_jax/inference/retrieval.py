"""Finds the passages that are worth reading for a question: by its words and, with an encoder, by its meaning."""

import logging
import weakref
from collections.abc import Sequence

import numpy as np
from tqdm.auto import tqdm

from rcqa_jax.documents.passages import Passage
from rcqa_jax.documents.store import Store
from rcqa_jax.errors import InputError
from rcqa_jax.inference.excerpts import MAX_WINDOWS, search_weights
from rcqa_jax.text import hub
from rcqa_jax.text.encoder import Encoder

CANDIDATES = 4 * MAX_WINDOWS
# A cosine of 1 is worth this much BM25.
MEANING_WEIGHT = 30.0
# A question waits for this many passages to be encoded, and for no more.
MAX_ENCODED_ON_DEMAND = 3_000
ENCODED_BETWEEN_SAVES = 256

log = logging.getLogger(__name__)

# For each store, the encoder and the version at which it was last brought up to date.
_encoded: weakref.WeakKeyDictionary[Store, object] = weakref.WeakKeyDictionary()


def retrieve(
    store: Store, question: str, encoder: Encoder | None, temperature: float
) -> tuple[list[Passage], np.ndarray]:
    """The passages, best first, and how much each counts."""
    meaning = None
    if encoder:
        _encode_on_demand(store, encoder)
        meaning = encoder.meaning(question)
    with store.transaction():
        scores = store.by_words(question, CANDIDATES if encoder else MAX_WINDOWS)
        if encoder and meaning is not None:
            scores = _fused(scores, *store.meanings(encoder.checksum), meaning)
        ranked = sorted(scores, key=lambda number: -scores[number])
        weights = search_weights(np.array([scores[number] for number in ranked]), temperature)
        weights = weights[weights > 0]
        return store.passages(ranked[: len(weights)]), weights


def encode(store: Store, encoder: Encoder, numbers: Sequence[int]) -> None:
    """Stores these passages' meanings."""
    with tqdm(None, "encoding", len(numbers), unit=" passages", delay=2, leave=False, disable=None) as bar:
        for first in range(0, len(numbers), ENCODED_BETWEEN_SAVES):
            passages = store.passages(numbers[first : first + ENCODED_BETWEEN_SAVES])
            vectors = hub.threads().map(
                encoder.meaning, [": ".join([*each.headings[:-1], each.text]) for each in passages]
            )
            store.put_meanings(encoder.checksum, {each.number: x for each, x in zip(passages, vectors, strict=True)})
            bar.update(len(passages))


def _encode_on_demand(store: Store, encoder: Encoder) -> None:
    if _encoded.get(store) == (encoder.checksum, store.version()):
        return
    missing = store.without_meaning(encoder.checksum)
    try:
        if len(missing) > MAX_ENCODED_ON_DEMAND:
            raise InputError("they are too many to encode now")
        encode(store, encoder, missing)
    except InputError as error:  # The index may be read-only.
        log.warning(
            "%d passages are found by their words alone (%s). `rcqa index` with the same --model adds their meanings.",
            len(missing),
            error,
        )
    _encoded[store] = encoder.checksum, store.version()


def _fused(
    by_words: dict[int, float], numbers: np.ndarray, vectors: np.ndarray, meaning: np.ndarray
) -> dict[int, float]:
    """What one search did not score gets a modest score by it."""
    if not len(numbers):
        return by_words
    cosines = vectors @ meaning
    chosen = np.union1d(np.argsort(-cosines)[:MAX_WINDOWS], np.flatnonzero(np.isin(numbers, list(by_words))))
    by_meaning = dict(zip(numbers[chosen].tolist(), cosines[chosen].tolist(), strict=True))
    usual_words, usual_meaning = min(by_words.values()) / 2, float(np.median(cosines[chosen]))
    return {
        number: by_words.get(number, usual_words) + MEANING_WEIGHT * by_meaning.get(number, usual_meaning)
        for number in by_words | by_meaning
    }
