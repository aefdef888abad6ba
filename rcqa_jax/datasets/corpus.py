"""Tokenised examples as a few flat arrays, and the self-contained file that holds them: a prepared dataset."""

import array
import dataclasses
import json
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
from rcqa_jax.text.tokens import Tokenizer, tokenize

FORMAT = 1
_ARRAYS = ("tokens", "bounds", "context_of", "question_of")


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Each distinct context or question is one text, and text i has the tokens from bounds[i] to bounds[i + 1]."""

    examples: Sequence[Example]
    words: Sequence[str]  # distinct tokens, after the null word
    tokens: np.ndarray  # indices into `words`
    offsets: np.ndarray  # each token's first character in its text
    bounds: np.ndarray
    context_of: np.ndarray  # each example's two texts
    question_of: np.ndarray
    language: str = "en"
    fingerprint: str = ""  # of the source's content and the settings

    @classmethod
    def from_examples(
        cls, examples: Sequence[Example], language: str = "en", progress: bool = False, split: Tokenizer = tokenize
    ) -> "Corpus":
        texts: dict[str, int] = {}
        context_of = np.array([texts.setdefault(example.context, len(texts)) for example in examples], np.int32)
        question_of = np.array([texts.setdefault(example.question, len(texts)) for example in examples], np.int32)
        words = {"": NULL_WORD}
        tokens, offsets, bounds = array.array("i"), array.array("i"), array.array("q", [0])
        for text in tqdm(texts, "tokenising", unit=" texts", delay=2, leave=False, disable=None) if progress else texts:
            for word, offset in split(text, language):
                tokens.append(words.setdefault(word, len(words)))
                offsets.append(offset)
            bounds.append(len(tokens))
        arrays = np.asarray(tokens), np.asarray(offsets), np.asarray(bounds)
        return cls(examples, list(words), *arrays, context_of, question_of, language)

    def __len__(self) -> int:
        return len(self.examples)

    def extent(self, text: int) -> slice:
        return slice(int(self.bounds[text]), int(self.bounds[text + 1]))

    def lengths(self, texts: np.ndarray) -> np.ndarray:
        return self.bounds[texts + 1] - self.bounds[texts]

    def characters(self, first: int, last: int) -> tuple[int, int]:
        """The range of characters that a range of tokens covers in its text."""
        return int(self.offsets[first]), int(self.offsets[last]) + len(self.words[self.tokens[last]])

    def gold_span(self, index: int) -> tuple[int, int] | None:
        """The first and the last token that the example's first locatable answer touches, as indices of `tokens`."""
        for text, start in self.examples[index].answers or ():
            if start is not None:
                extent = self.extent(self.context_of[index])
                ends = start + len(text) - len(text.lstrip()), start + len(text.rstrip()) - 1
                first, last = self.offsets[extent].searchsorted(ends, side="right") - 1 + extent.start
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
            bounds=np.append(0, self.lengths(texts).cumsum()),
            context_of=context_of,
            question_of=question_of,
            language=self.language,
            fingerprint=fingerprint,
        )

    def save(self, path: Path) -> None:
        texts = [""] * (len(self.bounds) - 1)
        for example, context, question in zip(self.examples, self.context_of, self.question_of, strict=True):
            texts[context], texts[question] = example.context, example.question
        header = {"format": FORMAT, "language": self.language, "fingerprint": self.fingerprint}
        labels = [(example.id, example.answers, example.title) for example in self.examples]
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["offset_steps"] = np.diff(self.offsets, prepend=0).astype(np.int32)  # Small numbers compress well.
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
        return cls(
            examples, words, offsets=offsets, **arrays, language=header["language"], fingerprint=header["fingerprint"]
        )
