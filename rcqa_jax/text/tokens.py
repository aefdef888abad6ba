"""Text to tokens, by spaCy's blank tokeniser for a language."""

import contextlib
import functools
import itertools
import re
import threading
from collections.abc import Callable, Iterable
from typing import Any

from rcqa_jax.errors import InputError
from rcqa_jax.text import english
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


def plain_tokens(text: str, language: str = "en", is_asked: bool = False) -> list[Token]:
    """Whitespace is never a token. What people ask about in English gets the same tokens without spaCy's import."""
    split = english.tokens if is_asked and language == "en" else functools.partial(_spacy_tokens, language, is_asked)
    # spaCy cannot encode a lone surrogate. One character takes its place, so offsets hold.
    text = text if text.isascii() else _SURROGATE.sub("\ufffd", text)
    cuts = [0, *(match.end() for match in _LONG_RUN.finditer(text)), len(text)]
    return [
        (word, start + offset, start + offset + len(word))
        for start, stop in itertools.pairwise(cuts)
        for word, offset in split(text[start:stop])
    ]


def clean_tokens(text: str, language: str = "en", splits_dashes: bool = True, is_asked: bool = False) -> list[Token]:
    """The tokens of the normalised text, with their places in the original."""
    normal, starts, ends = normalise(text, splits_dashes)
    tokens = plain_tokens(normal, language, is_asked)
    return tokens if normal is text else [(word, starts[start], ends[end - 1]) for word, start, end in tokens]


TOKENIZERS: dict[str, Tokenizer] = {"plain": plain_tokens, "clean": clean_tokens}
# People's own text is always normalised. A model that trained on a range of years as one token cannot read it as three.
ASKING_TOKENIZERS: dict[str, Tokenizer] = {
    name: functools.partial(clean_tokens, splits_dashes=name == "clean", is_asked=True) for name in TOKENIZERS
}


def with_stops(split: Tokenizer, text: str, language: str) -> list[Token]:
    """The network sees no line ends. A full stop keeps a heading or a list's item from running into what follows."""
    tokens = []
    for word, start, end in split(text, language):
        tokens.append((word, start, end))
        if text.startswith("\n\n", end) and word not in ".:;,!?":
            tokens.append((".", end, end + 1))
    return tokens


def _spacy_tokens(language: str, forgets: bool, text: str) -> Iterable[tuple[str, int]]:
    """Unless it forgets them, spaCy keeps every word that it has seen."""
    with _LOCK, _tokenizer(language).vocab.memory_zone() if forgets else contextlib.nullcontext():
        return [(word, token.idx) for token in _tokenizer(language)(text) if not (word := token.text).isspace()]


@functools.cache
def _tokenizer(language: str) -> Any:
    try:
        import spacy  # Only here, so that a prepared dataset needs no spaCy.

        return spacy.blank(language).tokenizer
    except ImportError as error:
        raise InputError(f"cannot tokenise data.language={language}: {error}") from None
