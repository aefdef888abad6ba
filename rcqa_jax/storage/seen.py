"""Digests of the questions that a model trained on, from which no text can be recovered."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from rcqa_jax import files
from rcqa_jax.datasets.examples import Example

FILE = "seen.safetensors"
NOTHING = np.zeros(0, np.uint64)


def digests(examples: Sequence[Example]) -> np.ndarray:
    """Of each question with its context, whatever their letter case and spacing."""

    def digest(*texts: str) -> bytes:
        return hashlib.blake2b(ascii([text.lower().split() for text in texts]).encode(), digest_size=8).digest()

    contexts = {context: digest(context).hex() for context in {example.context for example in examples}}
    return np.frombuffer(b"".join(digest(contexts[each.context], each.question) for each in examples), "<u8")


def save(seen: np.ndarray, directory: Path) -> None:
    if len(seen):
        with files.atomic(directory / FILE) as scratch:
            scratch.write_bytes(safetensors.numpy.save({"digests": seen}))


def load(directory: Path) -> np.ndarray:
    return safetensors.numpy.load_file(directory / FILE)["digests"] if (directory / FILE).exists() else NOTHING
