"""A teacher's opinions of examples, cached by their content, and the answers that it gives to unlabelled ones."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import sqlite3
from collections.abc import Iterable

from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.errors import InputError
from rcqa_jax.text import hub
from rcqa_jax.text.teacher import Opinion, Teacher, identity

ASKED_BETWEEN_SAVES = 256
# An unlabelled question is kept if the teacher doubts it less than this, and is this sure of its span.
MAX_NO_ANSWER, MIN_SCORE = 0.7, 0.15

Pair = tuple[str, str]  # a question and its context

log = logging.getLogger(__name__)


def opinions(name: str, examples: Iterable[Example]) -> dict[Pair, Opinion]:
    who = identity(name)
    keys = {
        (e.question, e.context): hashlib.sha256(ascii((who, e.question, e.context)).encode()).digest()[:16]
        for e in examples
    }
    with contextlib.closing(sqlite3.connect(files.cache_directory("teachers") / "opinions-1.db", timeout=60)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS opinions(key BLOB PRIMARY KEY, opinion TEXT)")

        def cached(pair: Pair) -> tuple[str] | None:
            return cache.execute("SELECT opinion FROM opinions WHERE key = ?", [keys[pair]]).fetchone()

        if missing := [pair for pair in keys if not cached(pair)]:
            log.info("Asking %s %d questions.", name, len(missing))
            teacher = Teacher(name)
            for first in tqdm(range(0, len(missing), ASKED_BETWEEN_SAVES), "teacher", leave=False, disable=None):
                pairs = missing[first : first + ASKED_BETWEEN_SAVES]
                said = list(map(json.dumps, hub.threads().map(teacher, *zip(*pairs, strict=True))))
                with cache:
                    cache.executemany(
                        "REPLACE INTO opinions VALUES (?, ?)", zip(map(keys.get, pairs), said, strict=True)
                    )
        return {pair: Opinion(*json.loads(row[0])) for pair in keys if (row := cached(pair))}


def labelled_by(name: str, corpus: Corpus) -> Corpus:
    """A question that it declines is left out. It may only be worded unlike its context, and must not teach "no"."""
    said = opinions(name, (example for example in corpus.examples if example.answers is None))
    if not said:
        return corpus

    def labelled(example: Example) -> Example:
        opinion = said[example.question, example.context] if example.answers is None else None
        if not opinion or opinion.no_answer > MAX_NO_ANSWER or opinion.score < MIN_SCORE:
            return example
        return example._replace(answers=(Gold(example.context[opinion.start : opinion.end], opinion.start),))

    examples = list(map(labelled, corpus.examples))
    kept = [index for index, example in enumerate(examples) if example.answers is not None]
    if not kept:
        raise InputError(f"data.teacher: {name} answers none of the {len(corpus)} unlabelled questions")
    log.info("%s declined %d of %d unlabelled questions, which are left out.", name, len(corpus) - len(kept), len(said))
    return dataclasses.replace(corpus, examples=examples).subset(kept, corpus.fingerprint)
