"""Measures a reader as its model card reports it, and prints the record.

python scripts/measure_reader.py dev-v2.0.json > results/reader.json
"""

import argparse
import collections
from collections.abc import Mapping, Sequence

import numpy as np

from rcqa_jax import metrics
from rcqa_jax.cli import options
from rcqa_jax.cli.process import configure_jax
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.sources import load_examples
from rcqa_jax.inference.calibration import Calibration, Outcomes
from rcqa_jax.inference.decoding import candidates
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.inference.evaluation import evaluate, raw_outcomes
from rcqa_jax.inference.verdicts import decide

KEPT = ("exact", "f1", "HasAns_f1", "NoAns_f1", "AvNA", "span_f1", "nll", "calibration_error")
# An unrelated article has no clearly best window, so many are read. A share of the questions keeps that quick.
UNRELATED_STRIDE = 4


def kept(scores: Mapping[str, float]) -> dict[str, float]:
    return {key: round(scores[key], 3) for key in KEPT if key in scores}


def paragraph_scores(model: Ensemble, examples: Sequence[Example]) -> dict[str, dict[str, float]]:
    """The scores under each rule for abstaining. A held-out rule is fitted on the other half of the articles."""
    decode = model.config.decode
    excerpts, outputs = model.point(Corpus.from_examples(examples, model.config.data.language), progress=True)
    raws = [candidates(excerpts, outputs[0], index, decode.max_answer_tokens) for index in range(len(examples))]
    outcomes = raw_outcomes(excerpts, outputs[0], decode.max_answer_tokens)
    half_of = np.unique([example.title for example in examples], return_inverse=True)[1] % 2

    verdicts = {
        "shipped": list(model.verdicts(excerpts, outputs)),
        "untuned": [decide(raw, Calibration(), None) for raw in raws],
    }
    for name, floor in (("held_out", decode.min_answerable_f1), ("held_out_best_f1", 0.0)):
        fits = [Calibration.fit(Outcomes(*(x[half_of != half] for x in outcomes)), floor) for half in (0, 1)]
        verdicts[name] = [
            decide(raw, fits[half], fits[half].threshold) for raw, half in zip(raws, half_of, strict=True)
        ]
    return {name: kept(evaluate(excerpts, each, outputs)) for name, each in verdicts.items()}


def changed_scores(model: Ensemble, examples: Sequence[Example]) -> dict[str, float]:
    """The scores of examples whose contexts or questions were replaced, which need only the gold answers' text."""
    unlabelled = [example._replace(answers=None) for example in examples]
    answers = model.answer(Corpus.from_examples(unlabelled, model.config.data.language), progress=True)
    return kept(metrics.score(examples, {e.id: a[0].text for e, a in zip(examples, answers, strict=True)}))


def changed_examples(examples: Sequence[Example]) -> dict[str, list[Example]]:
    paragraphs: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for example in examples:
        paragraphs[example.title][example.context] = None
    articles = {title: "\n\n".join(contexts) for title, contexts in paragraphs.items()}
    next_title = dict(zip(articles, np.roll(list(articles), -1), strict=True))
    return {
        "casual": [e._replace(question=e.question.lower().rstrip("? ")) for e in examples],
        "whole_article": [e._replace(context=articles[e.title]) for e in examples],
        "other_article": [
            e._replace(context=articles[next_title[e.title]], answers=()) for e in examples[::UNRELATED_STRIDE]
        ],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="labelled questions, with their articles' titles")
    parser.add_argument("--model", default="builtin", help="a run or an export (default: the bundled reader)")
    arguments = parser.parse_args()
    configure_jax()
    model, examples = Ensemble.load([arguments.model]), load_examples(arguments.data)
    scores = paragraph_scores(model, examples)
    scores.update({name: changed_scores(model, changed) for name, changed in changed_examples(examples).items()})
    options.print_json({"questions": len(examples), "step": model.members[0].step, "scores": scores})
