"""Text to tokens, by spaCy's blank tokeniser for a language."""

import functools
import itertools
import re
import threading
from collections.abc import Callable
from typing import Any

from rcqa_jax.errors import InputError

# From a text and its language to each token with its offset.
Tokenizer = Callable[[str, str], list[tuple[str, int]]]

# No window reaches across this, so several documents can be read as one context.
DOCUMENT_BREAK = "\n\f\f\n"

_SURROGATE = re.compile("[\ud800-\udfff]")
# spaCy's time is quadratic in an unbroken run of characters, such as an embedded image, so such runs are cut up.
_LONG_RUN = re.compile(r"\S{200}")
# The tokeniser writes to its own cache and vocabulary.
_LOCK = threading.Lock()


def tokenize(text: str, language: str = "en") -> list[tuple[str, int]]:
    """Each token with its offset in `text`. Whitespace is never a token."""
    # spaCy cannot encode a lone surrogate. One character takes its place, so offsets hold.
    text = _SURROGATE.sub("\ufffd", text)
    cuts = [0, *(match.end() for match in _LONG_RUN.finditer(text)), len(text)]
    with _LOCK:
        return [
            (word, start + token.idx)
            for start, stop in itertools.pairwise(cuts)
            for token in _tokenizer(language)(text[start:stop])
            if not (word := token.text).isspace()
        ]


@functools.cache
def _tokenizer(language: str) -> Callable[[str], Any]:
    try:
        import spacy  # Only here, so that a prepared dataset needs no spaCy.

        return spacy.blank(language).tokenizer
    except ImportError as error:
        raise InputError(f"cannot tokenise data.language={language}: {error}") from None
