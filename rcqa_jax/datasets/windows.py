"""Cuts a long context into windows that respect its paragraphs, and ranks them for a question."""

import re
from collections.abc import Iterator

import numpy as np

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.text.search import Texts
from rcqa_jax.text.tokens import DOCUMENT_BREAK

# Short paragraphs are joined up to about the length of those that readers are trained on.
JOINED_TOKENS = 160
# The questions about one context mostly come together.
SEARCHED_CONTEXTS = 64

_DOCUMENT_BREAK = re.compile(DOCUMENT_BREAK)
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")


class Windows:
    """The windows of a corpus's contexts, as ranges of its tokens."""

    def __init__(self, corpus: Corpus, size: int, stride: int) -> None:
        self._corpus, self._size, self._stride = corpus, size, stride
        self._cut: dict[int, np.ndarray] = {}
        self._searched: dict[int, Texts] = {}

    def of(self, index: int) -> np.ndarray:
        """[windows, 2]: where each window of an example starts and stops. There is always one, though maybe empty."""
        text = int(self._corpus.context_of[index])
        if text not in self._cut:
            self._cut[text] = np.array(list(self._ranges(text, self._corpus.examples[index].context)))
        return self._cut[text]

    def relevance(self, index: int) -> np.ndarray:
        """The BM25 score of each window for the example's question, among the windows of its own context."""
        corpus, windows, text = self._corpus, self.of(index), int(self._corpus.context_of[index])
        if len(windows) == 1:
            return np.zeros(1)
        if text not in self._searched:
            if len(self._searched) == SEARCHED_CONTEXTS:
                self._searched.clear()
            self._searched[text] = Texts([" ".join(corpus.spelled(corpus.tokens[a:b])) for a, b in windows])
        return np.array(self._searched[text].scores(corpus.examples[index].question))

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
                yield from overlapping(start, stop, self._size, self._stride)
                start = stop
            stop = next_stop
        yield from overlapping(start, stop, self._size, self._stride)


def overlapping(start: int, stop: int, size: int, stride: int) -> Iterator[tuple[int, int]]:
    for first in range(start, stop - size, stride):
        yield first, first + size
    yield max(start, stop - size), stop
