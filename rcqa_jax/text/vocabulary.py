"""All that a reader knows about words: their vectors, its alphabet and its lemmas. A run keeps its own copy."""

import collections
import dataclasses
import functools
import gzip
import json
import string
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rcqa_jax import files
from rcqa_jax.batch import WORD_CHARACTERS, Words
from rcqa_jax.config import Config
from rcqa_jax.text.vectors import Vectors, load_vectors

# Character 0 pads. Rare characters all become character 1, so that it has been trained when a new one turns up.
UNKNOWN_CHARACTER = 1
MIN_WORDS_PER_CHARACTER = 5
_SPELLING = "spelling.json"


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    vectors: Vectors
    alphabet: str
    lemmas: Mapping[str, str]

    @classmethod
    def build(cls, words: Sequence[str], config: Config) -> "Vocabulary":
        """From the training words alone, so that evaluation text is as new to the reader as a user's own."""
        counts = collections.Counter(character for word in words for character in set(word))
        common = {character for character, count in counts.items() if count >= MIN_WORDS_PER_CHARACTER}
        alphabet = "".join(sorted(common | set(string.ascii_letters + string.digits + string.punctuation)))
        uses_lemmas = config.model.match_features or config.model.verifier
        lemmas = english_lemmas() if uses_lemmas and config.data.language == "en" else {}
        return cls(load_vectors(config.data.vectors, words, config.data.frequent_words), alphabet, lemmas)

    @property
    def alphabet_size(self) -> int:
        return len(self.alphabet) + UNKNOWN_CHARACTER + 1

    @functools.cached_property
    def _character_ids(self) -> dict[str, int]:
        return {character: index for index, character in enumerate(self.alphabet, UNKNOWN_CHARACTER + 1)}

    def describe(self, words: Sequence[str]) -> Words:
        """The table that the network reads, with one row for each word."""
        characters = np.zeros((len(words), WORD_CHARACTERS), np.int32)
        for row, word in zip(characters, words, strict=True):
            row[: len(word)] = [self._character_ids.get(letter, UNKNOWN_CHARACTER) for letter in word[:WORD_CHARACTERS]]
        lower = [word.lower() for word in words]
        return Words(
            vector=np.array([self.vectors.row(word) for word in words], np.int32),
            characters=characters,
            lower=numbered(lower),
            lemma=numbered([self.lemmas.get(word, word) for word in lower]),
        )

    def save(self, directory: Path, with_table: bool = True) -> None:
        self.vectors.save(directory, with_table)
        files.write_json(directory / _SPELLING, {"alphabet": self.alphabet, "lemmas": self.lemmas}, indent=None)

    @classmethod
    def load(cls, directory: Path, vectors: Vectors | None = None) -> "Vocabulary":
        return cls(vectors or Vectors.load(directory), **json.loads((directory / _SPELLING).read_bytes()))


def numbered(forms: Sequence[str]) -> np.ndarray:
    """Numbers that are equal where the forms are."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(form, len(numbers)) for form in forms], np.int32)


def english_lemmas() -> dict[str, str]:
    return json.loads(gzip.decompress((files.ASSETS / "lemmas" / "en.json.gz").read_bytes()))
