"""Shows answers in a terminal, each inside its sentence."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rcqa_jax.cli.process import printable

if TYPE_CHECKING:
    from rcqa_jax.inference.answers import Answer

# How far from the answer its sentence is followed.
REACH = 160
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|\n\s*\n|\n(?=\s*[#*>|-])")


def show_answers(answers: Sequence["Answer"]) -> None:
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    opening, closing = ("\x1b[1;33m", "\x1b[0m") if is_coloured else ("[[", "]]")
    for answer in answers:
        if answer.passage is None or answer.highlight is None:
            more = " The likeliest passages:" if answers[1:] else ""
            print(f"No answer found (no-answer probability {answer.no_answer_probability:.2f}).{more}")
            continue
        before, after = map(_one_line, sentence_around(answer.passage, *answer.highlight))
        text = _one_line(answer.passage[slice(*answer.highlight)])
        within = f", page {answer.page}" if answer.page else f":{answer.line}" if answer.line else ""
        place = f"{printable(answer.file)}{within}: " if answer.file else ""
        print(f"{text}  ({'guess, ' * answer.is_guess}score {answer.score:.2f})")
        print(f"  {place}{before}{opening}{text}{closing}{after}")


def sentence_around(text: str, start: int, end: int) -> tuple[str, str]:
    """The rest of the sentence before and after a span."""
    first, last = max(start - REACH, 0), min(end + REACH, len(text))
    earlier = [match.end() for match in _SENTENCE_END.finditer(text, first, start + 1) if match.end() <= start]
    later = _SENTENCE_END.search(text, end, last)
    before = text[earlier[-1] : start] if earlier else "..." * (first > 0) + text[first:start]
    after = text[end : later.start()] if later else text[end:last] + "..." * (last < len(text))
    return before.lstrip(), after.rstrip()


def _one_line(text: str) -> str:
    return printable(re.sub(r"\s+", " ", text))
