"""Turns sentences that give a way, a reason, a condition or a default into questions, with their answers."""

import random
import re
from collections.abc import Iterator

_PART = r"(?:[^.,;:!?()\n]|[.:](?=\w)|\(\))"
_GOAL = rf"(?P<about>(?!be |the |a |an |do (?:so|this|that))[a-z]+ {_PART}{{6,70}}?)"
_CLAUSE = rf"(?P<about>{_PART}{{15,90}}?)"
_GOES_ON = r"(?:and|or|but|such as|as|for example|e\.g\.)\b"
_ANSWER = rf"(?!{_GOES_ON})(?P<answer>(?:{_PART}|, (?=and |or )){{2,170}})(?=[.,;:] | \(|[.:]?$)"
_START = r"(?:^|(?<=[.!?] ))"
_YOU_CAN = r"(?:[Yy]ou|[Oo]ne|[Ww]e|[Uu]sers) (?:can|may|must|should|need to|have to) (?:also |simply |just |then )?"
_MEANS = r"(?:by|with|using|via|through)"
_HOW = (
    "How do I {}?",
    "How can I {}?",
    "How to {}?",
    "What do I use to {}?",
    "Is there a way to {}?",
    "How do you {}?",
)
_WHY = ("Why {}?", "Why is it that {}?", "What is the reason {}?", "How come {}?")
_WHAT_IF = ("What happens if {}?", "What if {}?")

PATTERNS = [
    (re.compile(pattern, re.MULTILINE), forms)
    for pattern, forms in (
        (
            rf"{_START}(?:To|In order to|If you (?:want|need|wish|would like) to) {_GOAL}, (?:{_YOU_CAN})?{_ANSWER}",
            _HOW,
        ),
        (rf"{_YOU_CAN}(?!use ){_GOAL} (?={_MEANS} ){_ANSWER}", _HOW),
        (rf"(?:{_START}Use|{_YOU_CAN}use) (?P<answer>{_PART}{{2,50}}?) to {_GOAL}(?=[.,;])", _HOW),
        (
            rf"{_START}(?!It |Th[ie]se? |They )(?P<answer>{_PART}{{2,50}}?) "
            rf"(?:(?:can be|is|may be) used to|allows you to|lets you) {_GOAL}(?=[.,;])",
            _HOW,
        ),
        (rf"{_START}(?!It |Th[ie]se? |They ){_CLAUSE},? (?:because|so that|in order) {_ANSWER}", _WHY),
        (rf"{_START}(?:Because|Since) (?P<answer>{_PART}{{10,150}}), {_CLAUSE}(?=[.,;] )", _WHY),
        (rf"{_START}(?:If|When) (?!you (?:want|need|wish)){_CLAUSE}, (?:then )?{_ANSWER}", _WHAT_IF),
        (
            rf"[Tt]he (?P<about>(?:default|maximum|minimum) {_PART}{{4,50}}?) is {_ANSWER}",
            ("What is the {}?", "Which is the {}?", "{}"),
        ),
        (
            rf"{_START}(?:The )?(?P<about>{_PART}{{4,50}}?) (?:is|are) "
            rf"(?:stored|located|found|kept|installed|saved|available) (?:in|at|under|from) {_ANSWER}",
            ("Where is the {}?", "Where can I find the {}?", "Where do I get the {}?"),
        ),
        (
            rf"{_START}(?:The |An? )?(?P<about>(?!It |Th|Here|Wh)[\w-]+(?: [\w-]+)?) "
            rf"(?:is (?=an? )|means |stands for ){_ANSWER}",
            ("What is {}?", "What does {} mean?", "What is meant by {}?"),
        ),
    )
]
MAX_WORDS = 10
# Manuals hold more conditions than all the rest together.
SHARE_OF_CONDITIONS = 0.25
_AS_ASKED = {"you": "I", "your": "my", "yourself": "myself"}
_VAGUE = {"it", "this", "that", "these", "them", "they", "so", "such"}


def questions(text: str, body: int, seed: random.Random) -> Iterator[tuple[str, str, int]]:
    """Each with its answer and where that starts. The text has one paragraph on a line."""
    for pattern, forms in PATTERNS:
        for match in pattern.finditer(text, body):
            if forms is _WHAT_IF and seed.random() > SHARE_OF_CONDITIONS:
                continue
            words, answer = match["about"].split()[:MAX_WORDS], match["answer"].strip()
            if _VAGUE.isdisjoint(word.lower() for word in words[:2]) and answer.split()[-1] not in (
                "following",
                "follows",
            ):
                about = " ".join(_AS_ASKED.get(word.lower(), word) for word in words if word != "also").replace(
                    "I are", "I am"
                )
                about = about[0].lower() + about[1:] if about[1:2].islower() else about
                yield seed.choice(forms).format(about), answer, text.index(answer, match.start("answer"))
