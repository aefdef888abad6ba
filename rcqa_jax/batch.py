"""What the data pipeline hands to the network and to the loss."""

from typing import Any, NamedTuple

import numpy as np

# NumPy arrays on the host, JAX arrays in a step, tensors inside tf.data.
Tensor = Any

# Word 0 has no vector and no characters. It pads, and it is the null token that starts each context.
NULL_WORD = 0
WORD_CHARACTERS = 16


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
    context_length: Tensor  # [batch], counting the null token
    question: Tensor  # [batch, question_time]
    question_length: Tensor  # [batch]
    row: Tensor  # [batch], the example's number in its dataset, which seeds its dropout


class Targets(NamedTuple):
    """What only the loss sees."""

    span: Tensor  # [batch, 2], the answer's first and last position, or (0, 0) for no answer
    weight: Tensor  # [batch], 0 for the rows that only fill the batch


class Batch(NamedTuple):
    """Every array splits evenly over devices along its first axis, and each device's tokens index its own words."""

    inputs: Inputs
    targets: Targets


def placeholder_inputs() -> Inputs:
    """The least that a network can be initialised on."""
    one, tokens = np.ones(1, np.int32), np.zeros((1, 2), np.int32)
    return Inputs(Words(0 * one, np.zeros((1, WORD_CHARACTERS), np.int32), one, one), tokens, one, tokens, one, one)
