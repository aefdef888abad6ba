"""Scores our readers and an 8-bit tinyroberta on SQuAD, on real searches and on questions about real documents.

make quality ARGS="--squad dev-v2.0.json --searches searches.json"

docs/reader.md gives the method. A set that cannot be had is left out, with a message.
"""

import argparse
import collections
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from answering import PEER
from tabulate import tabulate
from twin_client import torch_python

from rcqa_jax import Index, InputError, Reader, metrics
from rcqa_jax.cli.process import configure_logging
from rcqa_jax.config import DataConfig
from rcqa_jax.config.recipes import load_config
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.sources import load_examples
from rcqa_jax.datasets.teaching import opinions
from rcqa_jax.documents.index import store_of
from rcqa_jax.inference.answers import Answer
from rcqa_jax.inference.asking import Wishes, ask_texts
from rcqa_jax.inference.calibration import best_threshold, calibration_error
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.inference.retrieval import retrieve
from rcqa_jax.text.teacher import TORCH_PYTHON, converted_copy

sys.path.append(str(Path(__file__).parent.parent))
from scripts import real_documents
from scripts.papers.dev_half import dev_half

COLUMNS = {
    "questions": "questions",
    "f1": "F1",
    "held_out_f1": "held out",
    "answerable_f1": "F1, answerable",
    "right": "right",
    "span_f1": "span F1",
    "declined": "declined",
    "calibration_error": "calibration error",
}
BATCH = 256


class Set(NamedTuple):
    name: str
    rule: str
    examples: Sequence[Example]
    folder: Index | None = None  # in place of the examples' contexts
    is_large: bool = False


class Said(NamedTuple):
    """The best span, even where the reader declines."""

    text: str
    score: float
    declines: bool
    no_answer: float


def squad_sets(source: str) -> Iterator[Set]:
    with tempfile.TemporaryDirectory() as scratch:
        examples = load_examples(dev_half(source, Path(scratch)))
    paragraphs: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for example in examples:
        paragraphs[example.title][example.context] = None
    articles = {title: "\n\n".join(contexts) for title, contexts in paragraphs.items()}
    yield Set("SQuAD, by paragraph", "strict", examples)
    yield Set("SQuAD, by article", "strict", [e._replace(context=articles[e.title]) for e in examples], is_large=True)


def search_sets(source: str | None) -> Iterator[Set]:
    if not source:
        raise InputError("give --searches FILE")
    examples = load_examples(source)
    others = [*examples[len(examples) // 2 :], *examples[: len(examples) // 2]]
    swapped = [
        e._replace(context=x.context, answers=()) for e, x in zip(examples, others, strict=True) if e.title != x.title
    ]
    yield Set("searches", "everyday", examples)
    yield Set("searches, swapped", "everyday", swapped)


def document_sets(_: object) -> Iterator[Set]:
    yield Set("documents", "everyday", real_documents.questions("report"), real_documents.index())


def ours(model: str) -> Callable[[Set], list[Said]]:
    reader = Reader.load(model)

    def said(answers: Sequence[Answer]) -> Said:
        best = next((answer for answer in answers if answer.text), answers[0])
        return Said(best.text, best.score, not answers[0].text, best.no_answer_probability)

    def answer(chosen: Set) -> list[Said]:
        if chosen.folder:
            return [said(reader.search(each.question, chosen.folder, 2, rule=chosen.rule)) for each in chosen.examples]
        pairs, wishes = [(each.question, each.context) for each in chosen.examples], Wishes(2, rule=chosen.rule)
        batches = (ask_texts(reader._ensemble, pairs[n : n + BATCH], wishes) for n in range(0, len(pairs), BATCH))
        return [said(answers) for batch in batches for answers in batch]

    return answer


def peer(chosen: Set) -> list[Said]:
    """It reads the passages that our word search finds, with the same weights, and declines by its own rule."""
    if not converted_copy(PEER).exists() and TORCH_PYTHON not in os.environ:
        os.environ[TORCH_PYTHON] = torch_python()
    decode = load_config("reader").decode
    reading: list[list[tuple[str, float]]] = [[(each.context, 1.0)] for each in chosen.examples]
    if chosen.folder:
        found = (
            retrieve(store_of(chosen.folder), e.question, None, decode.search_temperature) for e in chosen.examples
        )
        reading = [[(p.text, weight) for p, weight in zip(*each, strict=True)] for each in found]
    elif chosen.is_large:
        excerpts = Excerpts.choose(Corpus.from_examples([e._replace(answers=None) for e in chosen.examples]), decode)
        reading = [
            [
                (e.context[a:b], excerpts.weights[row])
                for (a, b), row in zip(excerpts.windows_of(n), excerpts.rows_of(n), strict=True)
            ]
            for n, e in enumerate(chosen.examples)
        ]
    asked = list(zip(chosen.examples, reading, strict=True))
    heard = opinions(PEER, (example._replace(context=text) for example, texts in asked for text, _ in texts))

    def best(example: Example, texts: list[tuple[str, float]]) -> Said:
        each = [(text, weight * (1 - (o := heard[example.question, text]).no_answer), o) for text, weight in texts]
        text, belief, opinion = max(each, key=lambda one: one[1] * one[2].score)
        no_answer = 1 - max(x for _, x, _ in each)
        return Said(text[opinion.start : opinion.end], belief * opinion.score, no_answer > 0.5, no_answer)

    return [best(*pair) for pair in asked]


def scores(chosen: Set, said: Sequence[Said]) -> dict[str, float]:
    has_answer, declines = np.array([bool(e.answers) for e in chosen.examples]), np.array([x.declines for x in said])
    exact, f1 = (
        np.array([metrics.exact_and_f1(e, x.text) for e, x in zip(chosen.examples, said, strict=True)]).T * has_answer
    )
    is_right = f1 >= real_documents.RIGHT_F1
    shares = {
        "f1": np.where(declines, ~has_answer, f1),
        "answerable_f1": (f1 * ~declines)[has_answer],
        "right": (is_right & ~declines)[has_answer],
        "span_f1": f1[has_answer],
        "declined": declines[~has_answer],
    }
    result = {"questions": len(said)} | {key: round(100 * float(x.mean()), 1) for key, x in shares.items() if len(x)}
    if (is_given := ~declines).any() and has_answer.any():
        came_true = exact if chosen.rule == "strict" else is_right
        result["calibration_error"] = round(
            calibration_error(np.array([x.score for x in said])[is_given], came_true[is_given]), 3
        )
    if chosen.rule == "strict" and not chosen.is_large and len({each.title for each in chosen.examples}) > 1:
        result["held_out_f1"] = held_out_f1(chosen.examples, np.array([x.no_answer for x in said]), f1)
    return result


def held_out_f1(examples: Sequence[Example], no_answer: np.ndarray, f1: np.ndarray) -> float:
    """With the threshold fitted on half of the articles and scoring the other half, both ways."""
    half_of = np.unique([example.title for example in examples], return_inverse=True)[1] % 2
    unanswerable = np.array([not example.answers for example in examples], float)
    floor, columns = load_config("reader").decode.min_answerable_f1, (no_answer, unanswerable, f1)
    thresholds = [best_threshold(*(x[half_of != half] for x in columns), min_answerable_f1=floor) for half in (0, 1)]  # type: ignore[misc]
    return round(100 * float(np.where(no_answer > np.take(thresholds, half_of), unanswerable, f1).mean()), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--squad", default=DataConfig.train, help="SQuAD 2.0's dev set (default: from TFDS)")
    parser.add_argument("--searches", help="answerable questions from a search engine, in SQuAD's layout")
    parser.add_argument("--model", action="append", help="may be repeated (default: builtin and tinyroberta)")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="ask the peer only every Nth of SQuAD's questions"
    )
    parser.add_argument("--json", action="store_true", help="print a list of rows")
    arguments = parser.parse_args()
    configure_logging()
    sets = list[Set]()
    for make, source in ((squad_sets, arguments.squad), (search_sets, arguments.searches), (document_sets, None)):
        try:
            sets += make(source)  # type: ignore[arg-type]
        except InputError as error:
            print(f"Left out {make.__name__.replace('_', ' ')}: {error}", file=sys.stderr)
    names = arguments.model or ["builtin", "tinyroberta"]
    readers, rows = {name: peer if name == "tinyroberta" else ours(name) for name in names}, list[dict[str, Any]]()
    for whole in sets:
        for name, answer in readers.items():
            every = arguments.every if answer is peer and whole.rule == "strict" else 1
            chosen = whole._replace(examples=whole.examples[::every])
            print(f"{chosen.name}: {name}", file=sys.stderr)
            rule = "its own" if answer is peer else chosen.rule
            rows.append({"set": chosen.name, "reader": Path(name).name, "rule": rule, **scores(chosen, answer(chosen))})
    table = [[row["set"], row["reader"], row["rule"], *map(row.get, COLUMNS)] for row in rows]
    print(
        json.dumps(rows, indent=1) if arguments.json else tabulate(table, ["set", "reader", "rule", *COLUMNS.values()])
    )


if __name__ == "__main__":
    main()
