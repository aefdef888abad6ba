"""English tokens by spaCy's own rules, without spaCy, whose import takes longer than all the rest of a first answer."""

import functools
import gzip
import itertools
import json
import re
from collections.abc import Iterator, Mapping

from rcqa_jax import files

RULES = files.ASSETS / "tokens" / "en.json.gz"
CACHED_CHUNKS = 50_000

Pieces = tuple[str, ...]

_CHUNK = re.compile(r"\S+")
_PLAIN_WORD = re.compile(r"[A-Za-z]+")


def tokens(text: str) -> Iterator[tuple[str, int]]:
    """Each token with its offset. Whitespace is never one."""
    for chunk in _CHUNK.finditer(text):
        start = chunk.start()
        for piece in _pieces(chunk[0]):
            yield piece, start
            start += len(piece)


@functools.lru_cache(CACHED_CHUNKS)
def _pieces(chunk: str) -> Pieces:
    rules = _rules()
    if _PLAIN_WORD.fullmatch(chunk):
        return rules.exceptions.get(chunk, (chunk,))
    if chunk[-1] == "," and chunk not in rules.exceptions and _PLAIN_WORD.fullmatch(chunk[:-1]):
        return *_pieces(chunk[:-1]), ","
    return rules.with_exceptions_restored(rules.split(chunk))


class _Rules:
    def __init__(self, exceptions: Mapping[str, list[str]], plainly: Mapping[str, list[str]], **patterns: str) -> None:
        self.exceptions = {text: tuple(pieces) for text, pieces in exceptions.items()}
        # What an exception falls apart into when it is met inside a longer chunk.
        self._broken = {tuple(pieces): self.exceptions[text] for text, pieces in plainly.items()}
        self._longest = max(map(len, self._broken))
        self._prefix, self._suffix, self._infix = (re.compile(patterns[name]) for name in ("prefix", "suffix", "infix"))
        self._url = patterns["url"]

    def split(self, core: str) -> Pieces:
        """Peels prefixes and suffixes, and stops early at an exception."""
        before, after, exceptions = list[str](), list[str](), self.exceptions
        while core and core not in exceptions:
            prefix = _found(self._prefix, core)
            suffix = _found(self._suffix, core[len(prefix) :])
            if prefix and core.removeprefix(prefix) in exceptions:
                suffix = ""
            elif suffix and core.removesuffix(suffix) in exceptions:
                prefix = ""
            elif not prefix and not suffix:
                break
            before.append(prefix)
            after.append(suffix)
            core = core[len(prefix) : len(core) - len(suffix)]
        return tuple(filter(None, (*before, *(exceptions.get(core) or self._at_infixes(core)), *reversed(after))))

    def _at_infixes(self, core: str) -> list[str]:
        infixes = [match.span() for match in self._infix.finditer(core) if match.start()]
        if not infixes or ("." in core and re.match(self._url, core)):
            return [core]
        cuts = [0, *(place for span in infixes for place in span), len(core)]
        return [core[start:end] for start, end in itertools.pairwise(cuts)]

    def with_exceptions_restored(self, pieces: Pieces) -> Pieces:
        """The longest match wins, then the earliest."""
        taken, restored = set[int](), [(piece,) for piece in pieces]
        for length in range(min(len(pieces), self._longest), 0, -1):
            for first in range(len(pieces) - length + 1):
                if exception := self._broken.get(pieces[first : first + length]):
                    if taken.isdisjoint((first, first + length - 1)):
                        restored[first : first + length] = [exception, *[()] * (length - 1)]  # type: ignore[list-item]
                    taken.update(range(first, first + length))
        return tuple(piece for group in restored for piece in group)


@functools.cache
def _rules() -> _Rules:
    return _Rules(**json.loads(gzip.decompress(RULES.read_bytes())))


def _found(pattern: re.Pattern[str], text: str) -> str:
    return match[0] if (match := pattern.search(text)) else ""
