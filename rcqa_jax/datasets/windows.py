"""Cuts a long context into windows that respect its paragraphs, and ranks them for a question by BM25."""

import functools
import re
from collections.abc import Iterator

import numpy as np

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.text.tokens import DOCUMENT_BREAK
from rcqa_jax.text.vocabulary import numbered

# Short paragraphs are joined up to about the length of those that readers are trained on.
JOINED_TOKENS = 160
BM25_K1, BM25_B = 1.2, 0.75
# A crude stem, which needs no language: "founded" and "founder" meet, as do "Norway" and "Norways".
STEM_CHARACTERS = 5

_DOCUMENT_BREAK = re.compile(DOCUMENT_BREAK)
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")


class Windows:
    """The windows of a corpus's contexts, as ranges of its tokens."""

    def __init__(self, corpus: Corpus, size: int, stride: int) -> None:
        self._corpus, self._size, self._stride = corpus, size, stride
        self._cut: dict[int, np.ndarray] = {}

    def of(self, index: int) -> np.ndarray:
        """[windows, 2]: where each window of an example starts and stops. There is always one, though maybe empty."""
        text = int(self._corpus.context_of[index])
        if text not in self._cut:
            self._cut[text] = np.array(list(self._ranges(text, self._corpus.examples[index].context)))
        return self._cut[text]

    def relevance(self, index: int) -> np.ndarray:
        """The BM25 score of each window for the example's question, among the windows of its own context."""
        corpus, windows = self._corpus, self.of(index)
        if len(windows) == 1:
            return np.zeros(1)
        first, lengths = windows[0, 0], windows[:, 1] - windows[:, 0]
        stems = self._stems[corpus.tokens[first : windows[-1, 1]]]
        damping = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())
        scores = np.zeros(len(windows))
        for stem in set(self._stems[corpus.tokens[corpus.extent(corpus.question_of[index])]]) - {-1}:
            counts = np.diff(np.flatnonzero(stems == stem).searchsorted(windows - first))[:, 0]
            holders = np.count_nonzero(counts)
            scores += (
                np.log1p((len(windows) - holders + 0.5) / (holders + 0.5)) * counts * (BM25_K1 + 1) / (counts + damping)
            )
        return scores

    @functools.cached_property
    def _stems(self) -> np.ndarray:
        """A number for each word's stem, and -1 for punctuation."""
        words = self._corpus.words
        is_word = [any(map(str.isalnum, word)) for word in words]
        return np.where(is_word, numbered([word.lower().removesuffix("s")[:STEM_CHARACTERS] for word in words]), -1)

    def _ranges(self, text: int, context: str) -> Iterator[tuple[int, int]]:
        extent, joined = self._corpus.extent(text), min(JOINED_TOKENS, self._size)

        def tokens_after(pattern: re.Pattern[str]) -> set[int]:
            ends = [match.end() for match in pattern.finditer(context)]
            return set((self._corpus.offsets[extent].searchsorted(ends) + extent.start).tolist()) - {extent.start}

        documents = tokens_after(_DOCUMENT_BREAK)
        if not documents and extent.stop - extent.start <= self._size:
            yield extent.start, extent.stop  # as training reads it
            return
        start = stop = extent.start
        for next_stop in sorted(tokens_after(_BLANK_LINE) | documents | {extent.stop}):
            is_heading = stop - start <= joined // 8  # It stays with its paragraph, however long that is.
            if stop in documents or (next_stop - start > joined and not is_heading):
                yield from self._overlapping(start, stop)
                start = stop
            stop = next_stop
        yield from self._overlapping(start, stop)

    def _overlapping(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        for first in range(start, stop - self._size, self._stride):
            yield first, first + self._size
        yield max(start, stop - self._size), stop
