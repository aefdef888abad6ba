"""Exports a run with its everyday rule calibrated on one half of the questions about real documents.

python -m scripts.calibrate_everyday runs/reader --out rcqa_jax/assets/reader
"""

import argparse
import dataclasses
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rcqa_jax import metrics
from rcqa_jax.datasets.examples import Example
from rcqa_jax.documents.index import store_of
from rcqa_jax.documents.passages import Passage
from rcqa_jax.inference.answers import best_span_text
from rcqa_jax.inference.asking import passage_excerpts
from rcqa_jax.inference.calibration import Calibration, Outcomes
from rcqa_jax.inference.decoding import candidates
from rcqa_jax.inference.ensemble import EVERYDAY, Ensemble
from rcqa_jax.inference.onnx.convert import with_graph
from rcqa_jax.inference.retrieval import retrieve
from rcqa_jax.inference.verdicts import Verdict
from rcqa_jax.storage.export import export
from rcqa_jax.storage.load import load_trained
from scripts import real_documents

# Of the F1 that never declining would earn on answerable questions, the share that a search's threshold keeps.
KEPT_SHARE = 0.92
# Every so many answerable questions are also asked where they have no answer.
UNANSWERABLE_STRIDE = 3
# The rule for one passage declines this share of the questions that meet a passage of their own document without an
# answer. Passages of other documents are too easy to tell to set it by.
DECLINED_SHARE = 0.85
MIN_OF_EACH_OUTCOME = 30

Case = tuple[Example, Sequence[Passage], np.ndarray]


def searched_cases(model: Ensemble) -> Iterator[Case]:
    """Each question over the whole folder, and some over a folder that lacks their document."""
    asked = real_documents.questions("calibration")
    elsewhere = [example._replace(answers=()) for example in asked if example.answers][::UNANSWERABLE_STRIDE]
    for examples, half in ((asked, None), (elsewhere, "report")):
        with real_documents.index(half) as index:
            for each in examples:
                yield (
                    each,
                    *retrieve(store_of(index), each.question, model.encoder, model.config.decode.search_temperature),
                )


def single_cases() -> Iterator[Case]:
    """Each question on its own passage, and some on another of the same document."""
    seed = random.Random(0)
    with real_documents.index("calibration") as index:
        for number, example in enumerate(real_documents.questions("calibration")):
            found = store_of(index).passages(store_of(index).by_words(example.question, 500))
            own = [each for each in found if Path(each.file).name == example.title]
            holders = [
                each for each in own if any(gold.text in " ".join(each.text.split()) for gold in example.answers or ())
            ]
            if holders or not example.answers:
                yield example, (holders or own or found)[:1], np.ones(1)
            if (
                holders
                and number % UNANSWERABLE_STRIDE == 0
                and (others := [each for each in own if each not in holders])
            ):
                yield example._replace(answers=()), [seed.choice(others)], np.ones(1)


def swapped_cases(cases: Sequence[Case]) -> Iterator[Case]:
    seed = random.Random(0)
    for example, *_ in cases:
        _, passages, weights = seed.choice([case for case in cases if case[0].title != example.title])
        yield example._replace(answers=()), passages, weights


def outcomes(model: Ensemble, cases: Iterable[Case]) -> Outcomes:
    table = []
    for example, passages, weights in cases:
        excerpts, _ = passage_excerpts(model, example.question, passages, weights, model.config.decode)
        raw = candidates(excerpts, [output.everyday() for output in model.read(excerpts)[0]], 0)
        text = best_span_text(excerpts.corpus, 0, Verdict(raw, False, None, raw))
        f1 = metrics.exact_and_f1(example, text)[1] if example.answers else 0
        table.append((raw.no_answer, raw.best_score, not example.answers, f1 >= real_documents.RIGHT_F1, f1))
    return Outcomes(*np.array(table, float).T)


def fitted(found: Outcomes) -> Calibration:
    floor = KEPT_SHARE * 100 * found.f1.sum() / (1 - found.unanswerable).sum()
    return Calibration.fit(found, floor, kept=Calibration(threshold=0.5), least=MIN_OF_EACH_OUTCOME)


def everyday_rule(model: Ensemble) -> dict[str, object]:
    cases = list(single_cases())
    own, swapped = outcomes(model, cases), outcomes(model, swapped_cases(cases))
    single = fitted(Outcomes(*(np.append(a, b[::UNANSWERABLE_STRIDE]) for a, b in zip(own, swapped, strict=True))))
    threshold = float(np.quantile(single.no_answer_of(own)[own.unanswerable > 0], 1 - DECLINED_SHARE))
    searched = fitted(outcomes(model, searched_cases(model)))
    return {"single": dataclasses.asdict(single) | {"threshold": threshold}, "searched": dataclasses.asdict(searched)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", help="a run or an export with model.relevance_head")
    parser.add_argument("--out", required=True, type=Path, help="a new folder")
    parser.add_argument("--without-vectors", action="store_true", help="share the bundled reader's")
    arguments = parser.parse_args()
    trained = with_graph(load_trained(arguments.run, "latest"))
    evaluation = {**trained.evaluation, EVERYDAY: everyday_rule(Ensemble([trained]))}
    trained = dataclasses.replace(trained, evaluation=evaluation)
    export(trained, arguments.out, with_vectors=not arguments.without_vectors, with_digests=True)
