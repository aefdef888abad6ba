"""Undoes what typesetting and markup do to words, and remembers where each character came from.

Ordinary text is left as it is, unless dashes are split.
"""

import functools
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rcqa_jax import files

_LINE_END = r"[^\S\n]*\n[^\S\n]*"
_LETTER = r"[^\W\d_]"
_LATIN = "[A-Za-z\u00c0-\u024f]"
_MARK = r"\[(?:\d{1,3}(?:[,–-] ?\d{1,3})*|[a-z]|\^\w{1,20}|(?:note|nb) \d{1,3}|citation needed)\]"
_SUPERSCRIPT = "[⁰¹²³⁴-⁹]+"
_STOP = """[.,;:!?)"”’']"""


class Normalised(NamedTuple):
    """text[i] stands for the original's characters from starts[i] to ends[i]."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]


def _rejoined(match: re.Match[str]) -> str:
    """A hyphen at a line's end belongs to the word only if it joins two words that do not make one."""
    before = re.search(rf"{_LETTER}*$", match.string[max(match.start() - 30, 0) : match.start()])
    after = re.match(rf"{_LETTER}*", match.string[match.end() : match.end() + 30])
    first, second = (part[0].lower() if part else "" for part in (before, after))
    known = _common_words()
    is_compound = first + second not in known and first in known and second in known
    return (
        "-" if is_compound or match.string[match.end()].isupper() != match.string[match.start() - 1].isupper() else ""
    )


# Each rule reads what those before it have made. It is tried only on text that holds its sign, which is far quicker to
# look for. A replacement is text, or a function of the match.
_NOT_ASCII = "[^\0-\x7f]"
_RULES: list[tuple[re.Pattern[str], re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (re.compile(sign), re.compile(pattern), replacement)  # type: ignore[misc]
    for sign, pattern, replacement in (
        # Soft hyphens and invisible marks. Joiners stay in scripts and emoji, where they mean something.
        (_NOT_ASCII, f"\u00ad(?:{_LINE_END})?|[\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]", ""),
        ("[\u200c\u200d]", f"(?<={_LATIN})[\u200c\u200d]", ""),
        ("[\u0300-\u036f]", r"\w[\u0300-\u036f]{1,4}", lambda match: unicodedata.normalize("NFC", match[0])),
        (_NOT_ASCII, "[\ufb00-\ufb06]", lambda match: unicodedata.normalize("NFKC", match[0])),
        (_NOT_ASCII, "[\u2010\u2011]", "-"),
        (r"-\s", rf"(?<={_LETTER})-{_LINE_END}(?={_LETTER})", _rejoined),
        # A Markdown link's brackets and target, and the stars of emphasis.
        (r"\]\(", r"!?\[(?=[^\[\]\n]{1,200}\]\((?:[^()\s]|\(\w*\)){1,500}\))", ""),
        (r"\]\(", r"(?<=[^\s\[])\]\((?=\S*[/.#])(?:[^()\s]|\(\w*\)){1,500}\)", ""),
        (r"\*\*", r"(?<![\w*])\*{2,3}(?=\w)|(?<=[^\s*])\*{2,3}(?![\w*])", ""),
        # Footnote marks. After a word they may be an index or a power, so there they are only set apart.
        (r"[\[⁰¹²³⁴-⁹]", rf"(?<={_STOP})(?:{_MARK})+|(?<={_LETTER}{_STOP}){_SUPERSCRIPT}", " "),
        (r"[\[⁰¹²³⁴-⁹]", rf"(?<=[\w\]])(?={_MARK})|(?<={_LETTER}{{4}})(?={_SUPERSCRIPT})", " "),
    )
]
_ANY_ASCII_SIGN = re.compile(r"-\s|[\[\]*]")

# A dash between numbers or beside punctuation, which spaCy leaves inside one token.
_DASH = re.compile(r"(?<=[^\s–—])(?=[–—])|(?<=[^\s–—][–—])(?=[^\s–—])")


def normalise(text: str, splits_dashes: bool) -> Normalised:
    result = Normalised(text, range(len(text)), range(1, len(text) + 1))
    if text.isascii() and not _ANY_ASCII_SIGN.search(text):
        return result
    for sign, pattern, replacement in _RULES:
        result = _replaced(result, pattern, replacement) if sign.search(result.text) else result
    return _replaced(result, _DASH, " ") if splits_dashes and ("–" in text or "—" in text) else result


def _replaced(
    old: Normalised, pattern: re.Pattern[str], replacement: str | Callable[[re.Match[str]], str]
) -> Normalised:
    pieces, starts, ends, done = list[str](), list[int](), list[int](), 0
    for match in pattern.finditer(old.text):
        (first, last), new = match.span(), replacement if isinstance(replacement, str) else replacement(match)
        pieces += old.text[done:first], new
        starts += *old.starts[done:first], *[old.starts[min(first, len(old.text) - 1)]] * len(new)
        ends += *old.ends[done:first], *[old.ends[last - 1]] * len(new)
        done = last
    if not pieces:
        return old
    return Normalised("".join(pieces) + old.text[done:], [*starts, *old.starts[done:]], [*ends, *old.ends[done:]])


@functools.cache
def _common_words() -> frozenset[str]:
    return frozenset(json.loads((files.BUILTIN_READER / "words.json").read_bytes()))
