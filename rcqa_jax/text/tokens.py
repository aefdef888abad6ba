"""Text to tokens, by spaCy's blank tokeniser for a language."""

import functools
import itertools
import re
import threading
from collections.abc import Callable
from typing import Any

from rcqa_jax.errors import InputError
from rcqa_jax.text.normalising import normalise

# A word as the network sees it, and where it starts and ends in its text.
Token = tuple[str, int, int]
# From a text and its language.
Tokenizer = Callable[[str, str], list[Token]]

# No window reaches across this, so several documents can be read as one context.
DOCUMENT_BREAK = "\n\f\f\n"

_SURROGATE = re.compile("[\ud800-\udfff]")
# spaCy's time is quadratic in an unbroken run of characters, such as an embedded image, so such runs are cut up.
_LONG_RUN = re.compile(r"\S{200}")
# The tokeniser writes to its own cache and vocabulary.
_LOCK = threading.Lock()


def plain_tokens(text: str, language: str = "en") -> list[Token]:
    """Whitespace is never a token."""
    # spaCy cannot encode a lone surrogate. One character takes its place, so offsets hold.
    text = _SURROGATE.sub("\ufffd", text)
    cuts = [0, *(match.end() for match in _LONG_RUN.finditer(text)), len(text)]
    with _LOCK:
        return [
            (word, start + token.idx, start + token.idx + len(word))
            for start, stop in itertools.pairwise(cuts)
            for token in _tokenizer(language)(text[start:stop])
            if not (word := token.text).isspace()
        ]


def clean_tokens(text: str, language: str = "en", splits_dashes: bool = True) -> list[Token]:
    """The tokens of the normalised text, with their places in the original."""
    normal, starts, ends = normalise(text, splits_dashes)
    return [(word, starts[start], ends[end - 1]) for word, start, end in plain_tokens(normal, language)]


TOKENIZERS: dict[str, Tokenizer] = {"plain": plain_tokens, "clean": clean_tokens}
# People's own text is always normalised. A model that trained on a range of years as one token cannot read it as three.
ASKING_TOKENIZERS: dict[str, Tokenizer] = {**TOKENIZERS, "plain": functools.partial(clean_tokens, splits_dashes=False)}


@functools.cache
def _tokenizer(language: str) -> Callable[[str], Any]:
    try:
        import spacy  # Only here, so that a prepared dataset needs no spaCy.

        return spacy.blank(language).tokenizer
    except ImportError as error:
        raise InputError(f"cannot tokenise data.language={language}: {error}") from None
