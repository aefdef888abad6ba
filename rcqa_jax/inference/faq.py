"""A heading that asks the question is answered by the text under it, whatever the network makes of that text."""

import re
from collections.abc import Sequence

from rcqa_jax.documents.passages import Passage
from rcqa_jax.text import search

# Of the two questions' terms together, the share that both must have.
MIN_LIKENESS = 0.6
STEM_CHARACTERS = 5
MAX_ANSWER_WORDS = 40

_NUMBERING = re.compile(r"^(?:Q|Question)? ?[\d.]*[:.)]?\s")
_ASKING_WORDS = {"how", "when", "where", "who", "why"}
_NEGATIONS = {"no", "not", "t", "canno", "never", "witho"}  # as stems
_OPENING = re.compile(rf"\s*((?:\S*[^\s.!?]\s+(?=\S)){{0,{MAX_ANSWER_WORDS}}}\S+)")


def matching_entry(question: str, passages: Sequence[Passage]) -> tuple[int, float] | None:
    """The place of the first passage under the most alike question, and how alike that is."""
    likeness = {
        place: _likeness(question, _NUMBERING.sub("", passage.headings[-1]))
        for place, passage in enumerate(passages)
        if passage.is_entry and opening(passage)
    }
    best = max(likeness, key=likeness.__getitem__, default=None)
    return None if best is None or likeness[best] < MIN_LIKENESS else (best, likeness[best])


def opening(passage: Passage) -> tuple[int, int] | None:
    """The first sentence under the heading, as far as its first stretch goes."""
    sentences = (_OPENING.match(passage.text, *stretch) for stretch in passage.stretches if stretch[0] >= passage.body)
    return next((match.span(1) for match in sentences if match and re.search(r"\w", match[1])), None)


def _likeness(first: str, second: str) -> float:
    kinds = [_ASKING_WORDS.intersection(search.words(text)) for text in (first, second)]
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        return 0.0
    one, other = ({term.removesuffix("s")[:STEM_CHARACTERS] for term in search.terms(text)} for text in (first, second))
    if (one - other and other - one) or not _NEGATIONS.isdisjoint(one ^ other):  # It asks something else.
        return 0.0
    return len(one & other) / max(len(one | other), 1)
