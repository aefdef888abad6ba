"""All that a reader knows about words: their vectors, its alphabet and its lemmas. A run keeps its own copy."""

import array
import collections
import dataclasses
import functools
import gzip
import json
import string
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from rcqa_jax import files
from rcqa_jax.batch import WORD_CHARACTERS, Words
from rcqa_jax.config import Config
from rcqa_jax.text.vectors import Vectors, load_vectors

# Character 0 pads. Rare characters all become character 1, so that it has been trained when a new one turns up.
UNKNOWN_CHARACTER = 1
MIN_WORDS_PER_CHARACTER = 5
CACHED_WORDS = 20_000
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

    @functools.cached_property
    def _known(self) -> Callable[[str], tuple[int, bytes, str, str]]:
        """A word's row, its characters, its lower case and its lemma."""
        vectors, lemmas, ids = self.vectors, self.lemmas, self._character_ids

        @functools.lru_cache(CACHED_WORDS)
        def known(word: str) -> tuple[int, bytes, str, str]:
            characters = array.array("i", [ids.get(letter, UNKNOWN_CHARACTER) for letter in word[:WORD_CHARACTERS]])
            padded = characters.tobytes().ljust(WORD_CHARACTERS * characters.itemsize, b"\0")
            return vectors.row(word), padded, word.lower(), lemmas.get(word.lower(), word.lower())

        return known

    def describe(self, words: Sequence[str]) -> Words:
        """The table that the network reads, with one row for each word."""
        rows, spelled, lower, lemmas = zip(*map(self._known, words), strict=True)
        characters = np.frombuffer(bytearray().join(spelled), np.int32).reshape(-1, WORD_CHARACTERS)
        return Words(np.array(rows, np.int32), characters, numbered(lower), numbered(lemmas))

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
