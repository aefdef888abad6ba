"""Tokenised examples as a few flat arrays, and the self-contained file that holds them: a prepared dataset."""

import array
import dataclasses
import functools
import json
import unicodedata
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.batch import NULL_WORD
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.errors import InputError
from rcqa_jax.text.tokens import Tokenizer, plain_tokens

# Format 2 adds each token's end, which in format 1 follows from its word, and answers that are not scored. The older is
# written where it will do.
FORMAT = 2
_ARRAYS = ("tokens", "bounds", "context_of", "question_of")


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Each distinct context or question is one text, and text i has the tokens from bounds[i] to bounds[i + 1]."""

    examples: Sequence[Example]
    words: Sequence[str]  # distinct tokens, after the null word
    tokens: np.ndarray  # indices into `words`
    offsets: np.ndarray  # each token's first character in its text
    ends: np.ndarray  # and the one after its last
    bounds: np.ndarray
    context_of: np.ndarray  # each example's two texts
    question_of: np.ndarray
    language: str = "en"
    fingerprint: str = ""  # of the source's content and the settings

    @classmethod
    def from_examples(
        cls, examples: Sequence[Example], language: str = "en", progress: bool = False, split: Tokenizer = plain_tokens
    ) -> "Corpus":
        texts: dict[str, int] = {}
        context_of = np.array([texts.setdefault(example.context, len(texts)) for example in examples], np.int32)
        question_of = np.array([texts.setdefault(example.question, len(texts)) for example in examples], np.int32)
        words = {"": NULL_WORD}
        tokens, offsets, ends, bounds = array.array("i"), array.array("i"), array.array("i"), array.array("q", [0])
        for text in tqdm(texts, "tokenising", unit=" texts", delay=2, leave=False, disable=None) if progress else texts:
            if found := split(text, language):
                spelled, firsts, lasts = zip(*found, strict=True)
                tokens.extend([words.setdefault(word, len(words)) for word in spelled])
                offsets.extend(firsts)
                ends.extend(lasts)
            bounds.append(len(tokens))
        arrays = np.asarray(tokens), np.asarray(offsets), np.asarray(ends), np.asarray(bounds)
        return cls(examples, list(words), *arrays, context_of, question_of, language)

    def __len__(self) -> int:
        return len(self.examples)

    def extent(self, text: int) -> slice:
        return slice(int(self.bounds[text]), int(self.bounds[text + 1]))

    def lengths(self, texts: np.ndarray) -> np.ndarray:
        return self.bounds[texts + 1] - self.bounds[texts]

    def spelled(self, tokens: np.ndarray) -> tuple[str, ...]:
        return tuple(self.words[token] for token in tokens.tolist())

    def characters(self, first: int, last: int) -> tuple[int, int]:
        """The range of characters that a range of tokens covers in its text."""
        return int(self.offsets[first]), int(self.ends[last])

    @functools.cached_property
    def is_punctuation(self) -> np.ndarray:
        """For each of `words`."""
        return np.array(
            [not word.isalnum() and all(unicodedata.category(c)[0] == "P" for c in word) for word in self.words]
        )

    def gold_span(self, index: int) -> tuple[int, int] | None:
        """The first and the last token that the example's first locatable answer touches, as indices of `tokens`."""
        for text, start, _ in self.examples[index].answers or ():
            if start is not None:
                extent = self.extent(self.context_of[index])
                ends = start + len(text) - len(text.lstrip()), start + len(text.rstrip()) - 1
                # An answer may begin or end with markup that is in no token.
                first = self.ends[extent].searchsorted(ends[0], side="right") + extent.start
                last = self.offsets[extent].searchsorted(ends[1], side="right") - 1 + extent.start
                if first <= last:
                    return int(first), int(last)
        return None

    def subset(self, indices: Sequence[int] | np.ndarray, fingerprint: str) -> "Corpus":
        """These examples, and only the texts and words that they use."""
        texts, renumbered = np.unique([self.context_of[indices], self.question_of[indices]], return_inverse=True)
        kept = np.repeat(np.isin(np.arange(len(self.bounds) - 1), texts), np.diff(self.bounds))
        used, tokens = np.unique(np.append(self.tokens[kept], NULL_WORD), return_inverse=True)
        context_of, question_of = renumbered.reshape(2, -1).astype(np.int32)
        return Corpus(
            examples=[self.examples[index] for index in indices],
            words=[self.words[index] for index in used],
            tokens=tokens[:-1].astype(np.int32),
            offsets=self.offsets[kept],
            ends=self.ends[kept],
            bounds=np.append(0, self.lengths(texts).cumsum()),
            context_of=context_of,
            question_of=question_of,
            language=self.language,
            fingerprint=fingerprint,
        )

    def joined(self, other: "Corpus") -> "Corpus":
        words = {word: index for index, word in enumerate(self.words)}
        renumbered = np.array([words.setdefault(word, len(words)) for word in other.words], np.int32)
        texts = len(self.bounds) - 1
        return Corpus(
            examples=[*self.examples, *other.examples],
            words=list(words),
            tokens=np.append(self.tokens, renumbered[other.tokens]),
            offsets=np.append(self.offsets, other.offsets),
            ends=np.append(self.ends, other.ends),
            bounds=np.append(self.bounds, other.bounds[1:] + self.bounds[-1]),
            context_of=np.append(self.context_of, other.context_of + texts),
            question_of=np.append(self.question_of, other.question_of + texts),
            language=self.language,
            fingerprint=f"{self.fingerprint}+{other.fingerprint}",
        )

    def save(self, path: Path) -> None:
        texts = [""] * (len(self.bounds) - 1)
        for example, context, question in zip(self.examples, self.context_of, self.question_of, strict=True):
            texts[context], texts[question] = example.context, example.question
        has_unscored = not all(gold.is_scored for example in self.examples for gold in example.answers or ())
        surplus = self.ends - self.offsets - _word_lengths(self.words)[self.tokens]
        header = {
            "format": FORMAT if surplus.any() or has_unscored else 1,
            "language": self.language,
            "fingerprint": self.fingerprint,
        }
        labels = [
            (each.id, each.answers and [gold[: 2 + has_unscored] for gold in each.answers], each.title)
            for each in self.examples
        ]
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["offset_steps"] = np.diff(self.offsets, prepend=0).astype(np.int32)  # Small numbers compress well.
        if surplus.any():
            arrays["surplus"] = surplus
        for name, value in {"header": header, "texts": texts, "labels": labels, "words": self.words}.items():
            arrays[name] = np.frombuffer(json.dumps(value).encode(), np.uint8)
        with files.atomic(path) as scratch, scratch.open("wb") as stream:
            np.savez_compressed(stream, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Corpus":
        try:
            with path.open("rb") as stream, np.load(stream) as stored:
                header = json.loads(stored["header"].tobytes())
                if header["format"] > FORMAT:
                    raise InputError(f"{path} was prepared by a newer rcqa_jax; upgrade, or prepare it again")
                texts, labels, words = (json.loads(stored[name].tobytes()) for name in ("texts", "labels", "words"))
                arrays = {name: stored[name] for name in _ARRAYS}
                offsets = stored["offset_steps"].cumsum(dtype=np.int32)
                ends = offsets + _word_lengths(words)[arrays["tokens"]] + stored.get("surplus", 0)
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError) as error:
            raise InputError(f"{path} is not a whole prepared dataset ({error}); copy or prepare it again") from None
        examples = [
            Example(
                name, texts[context], texts[question], None if golds is None else tuple(Gold(*g) for g in golds), title
            )
            for (name, golds, title), context, question in zip(
                labels, arrays["context_of"], arrays["question_of"], strict=True
            )
        ]
        origin = {name: header[name] for name in ("language", "fingerprint")}
        return cls(examples, words, offsets=offsets, ends=ends, **arrays, **origin)


def _word_lengths(words: Sequence[str]) -> np.ndarray:
    return np.array(list(map(len, words)), np.int32)
