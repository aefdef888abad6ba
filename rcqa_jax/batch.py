"""What the data pipeline hands to the network and to the loss."""

from typing import Any, NamedTuple

import numpy as np

# NumPy arrays on the host, JAX arrays in a step, tensors inside tf.data.
Tensor = Any

# Word 0 has no vector and no characters. It pads, and it is the null token that starts each context.
NULL_WORD = 0
WORD_CHARACTERS = 16
# An encoder's features are bytes, with this many steps to their root mean square.
FEATURE_STEPS = 24


class Words(NamedTuple):
    """A table of distinct words. Tokens are row numbers of it, so each word is embedded once."""

    vector: Tensor  # [words], its row among the word vectors
    characters: Tensor  # [words, WORD_CHARACTERS], padded with 0
    lower: Tensor  # [words], equal where the lower-cased words are
    lemma: Tensor  # [words], equal where the lemmas are


class Inputs(NamedTuple):
    """All that the network sees."""

    words: Words
    context: Tensor  # [batch, time], starting with the null token
    context_length: Tensor  # [batch], counting the null token; None where nothing is padded
    question: Tensor  # [batch, question_time]
    question_length: Tensor  # [batch]
    row: Tensor  # [batch], the example's number in its dataset, which seeds its dropout
    # With model.encoder: [batch, time, size] for the context and for the question.
    features: tuple[Tensor, Tensor] | None = None


class Lesson(NamedTuple):
    """What a row teaches beyond its one span: a teacher's opinion, and which kind of "no" it is."""

    places: Tensor  # [batch, 2, choices], positions where the answer may start and end
    shares: Tensor  # [batch, 2, choices], their weights; all 0 where there is no span to learn
    irrelevant: Tensor  # [batch], 1 where the context is beside the point
    near_miss: Tensor  # [batch], the probability that a relevant context does not answer
    is_judged: Tensor  # [batch], 0 where that is unknown


class Targets(NamedTuple):
    """What only the loss sees."""

    span: Tensor  # [batch, 2], the answer's first and last position, or (0, 0) for no answer
    weight: Tensor  # [batch], 0 for the rows that only fill the batch
    lesson: Lesson | None = None


class Batch(NamedTuple):
    """Every array splits evenly over devices along its first axis, and each device's tokens index its own words."""

    inputs: Inputs
    targets: Targets


def placeholder_inputs(feature_size: int = 0) -> Inputs:
    """The least that a network can be initialised on."""
    one, tokens = np.ones(1, np.int32), np.zeros((1, 2), np.int32)
    words, features = Words(0 * one, np.zeros((1, WORD_CHARACTERS), np.int32), one, one), np.zeros((1, 2, feature_size))
    return Inputs(words, tokens, one, tokens, one, one, (features, features) if feature_size else None)
