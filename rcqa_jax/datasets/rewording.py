"""Asks answerable questions again as people would: in bare keywords, in other words, or with a slip of the finger."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from rcqa_jax import files
from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.text.search import STOP_WORDS
from rcqa_jax.text.vectors import Vectors

# It ends the id of a reworded copy. A word's neighbour may be its opposite, so the copy may be a near miss.
REWORDED = "~reworded"
# Stand-ins are among this many of the commonest words, and this close to the word that they replace.
STAND_INS, NEIGHBOURS, MIN_COSINE = 15_000, 4, 0.55

_TOPIC = {"when": "date", "where": "location", "why": "reason", "many": "number", "who": "name"}

Random = np.random.RandomState
Change = Callable[[Sequence[str], Example, Random], list[str]]


def with_variants(corpus: Corpus, config: DataConfig, random: Random) -> Corpus:
    kinds: list[tuple[float, str, Change]] = [
        (config.keyword_questions, "~keywords", keywords),
        (config.reworded_questions, REWORDED, reworded),
        (config.mistyped_questions, "~mistyped", mistyped),
    ]
    words = {word: index for index, word in enumerate(corpus.words)}
    asked, copies, questions = [], [], []
    for share, mark, change in kinds:
        for index, example in enumerate(corpus.examples if share else ()):
            if example.answers and random.random_sample() < share:
                question = corpus.spelled(corpus.tokens[corpus.extent(corpus.question_of[index])])
                asked.append(index)
                copies.append(example._replace(id=example.id + mark))
                questions.append(
                    [words.setdefault(w, len(words)) for w in change(question, example, random) or question]
                )
    if not asked:
        return corpus
    tokens = np.concatenate(questions).astype(np.int32)
    return dataclasses.replace(
        corpus,
        examples=[*corpus.examples, *copies],
        words=list(words),
        tokens=np.append(corpus.tokens, tokens),
        offsets=np.append(corpus.offsets, 0 * tokens),
        ends=np.append(corpus.ends, 0 * tokens),
        bounds=np.append(corpus.bounds, corpus.bounds[-1] + np.cumsum(list(map(len, questions)))),
        context_of=np.append(corpus.context_of, corpus.context_of[asked]),
        question_of=np.append(corpus.question_of, len(corpus.bounds) - 1 + np.arange(len(asked), dtype=np.int32)),
    )


def keywords(question: Sequence[str], example: Example, random: Random) -> list[str]:
    lower = [word.lower() for word in question if re.search(r"\w\w|\d", word)]
    topic = [_TOPIC[word] for word in lower[:2] if word in _TOPIC and random.random_sample() < 0.7]
    kept = [word for word in lower if word not in STOP_WORDS and word not in _TOPIC and random.random_sample() < 0.9]
    return [*_subject(example, question, random), *kept, *topic] if kept else []


def reworded(question: Sequence[str], example: Example, random: Random) -> list[str]:
    """Ordinary words that the context also has give way to their neighbours, or go."""
    shared = set(re.findall(r"\b[a-z]{3,}\b", example.context)) - STOP_WORDS
    changed = []
    for word in question:
        if word not in shared or (draw := random.random_sample()) < 0.3:
            changed.append(word)
        elif draw < 0.9:
            others = _neighbours(word) or [word]
            changed.append(others[random.randint(len(others))])
    end = len(changed) - (changed[-1:] == ["?"])
    subject = _subject(example, question, random)
    return [*changed[:end], *(["in", *subject] if subject else []), *changed[end:]]


def mistyped(question: Sequence[str], example: Example, random: Random) -> list[str]:
    changed, places = list(question), [place for place, word in enumerate(question) if len(word) > 3 and word.isalpha()]
    if places:
        word = changed[place := places[random.randint(len(places))]]
        at = random.randint(1, len(word) - 1)
        slips = word[at + 1], word[at + 1] + word[at], word[at] + word[at : at + 2]  # lost, swapped, doubled
        changed[place] = word[:at] + slips[random.randint(len(slips))] + word[at + 2 :]
    return changed


def _subject(example: Example, question: Sequence[str], random: Random) -> list[str]:
    """Someone who asks of a whole folder names the subject, which the passage may take for granted."""
    named = re.findall(r"[^\W_]+", example.title.partition("/")[0].lower())[:2]
    is_named = any(word.lower() in named for word in question)
    return named if random.random_sample() < 0.5 and not is_named else []


@functools.lru_cache(STAND_INS)
def _neighbours(word: str) -> list[str]:
    rows, table = _stand_ins()
    if word not in rows:
        return []
    cosines, spelled = table @ table[rows[word]], list(rows)
    nearest = sorted(np.flatnonzero(cosines > MIN_COSINE), key=lambda row: -cosines[row])
    return [spelled[row] for row in nearest if spelled[row][:3] != word[:3]][:NEIGHBOURS]


@functools.cache
def _stand_ins() -> tuple[dict[str, int], np.ndarray]:
    vectors = Vectors.load(files.BUILTIN_READER)
    chosen = [row for row, word in enumerate(vectors.words) if word.isalpha() and word not in STOP_WORDS][:STAND_INS]
    table = vectors.table[chosen].astype(np.float32)
    table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-9
    return {vectors.words[row]: place for place, row in enumerate(chosen)}, table
