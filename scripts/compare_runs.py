"""Compares runs with each other and with their ensembles, and prints the record.

python scripts/compare_runs.py dev-v2.0.json runs/bidaf_char runs/rnet

Each run is taken at its last step, and set against the one before it. Each ensemble is set against the run with the
best span F1. A difference comes with its 95% interval.
"""

import argparse
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rcqa_jax import metrics
from rcqa_jax.cli import options
from rcqa_jax.cli.process import configure_jax
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.sources import load_examples
from rcqa_jax.inference.answers import best_span_text
from rcqa_jax.inference.comparison import groups_of, interval
from rcqa_jax.inference.ensemble import Ensemble, Outputs
from rcqa_jax.inference.evaluation import gold_nlls
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.inference.verdicts import RULES, Verdict
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.trained import Trained

# Each score's value for each question, or NaN where the question does not count towards it.
Marks = dict[str, np.ndarray]


def marks(excerpts: Excerpts, verdicts: Iterable[Verdict], outputs: Outputs) -> Marks:
    corpus = excerpts.corpus
    nll, span_f1, f1 = np.full((3, len(corpus)), np.nan)
    nll[excerpts.rows.example[excerpts.gold_rows]] = gold_nlls(excerpts, outputs)
    for index, (example, verdict) in enumerate(zip(corpus.examples, verdicts, strict=True)):
        text = best_span_text(corpus, index, verdict)
        f1[index] = 100 * metrics.exact_and_f1(example, "" if verdict.abstains else text)[1]
        if example.answers:
            span_f1[index] = 100 * metrics.exact_and_f1(example, text)[1]
    return {"nll": nll, "span_f1": span_f1, "f1": f1}


def compare(runs: Mapping[str, Trained], corpus: Corpus) -> dict[str, Any]:
    members, titles = list(runs.values()), groups_of(corpus.examples)
    excerpts, outputs = Ensemble(members).point(corpus, progress=True)
    singles = {
        name: marks(excerpts, Ensemble([member]).verdicts(excerpts, [output]), [output])
        for (name, member), output in zip(runs.items(), outputs, strict=True)
    }

    def row(own: Marks, against: str | None) -> dict[str, Any]:
        differences = {key: own[key] - singles[against][key] for key in own} if against else {}
        return {
            "scores": {key: _mean(values) for key, values in own.items()},
            "against": against,
            "differences": {
                key: [_mean(values), *(interval(values, titles) or ())] for key, values in differences.items()
            },
        }

    best = max(singles, key=lambda name: _mean(singles[name]["span_f1"]))
    return {
        "questions": len(corpus),
        "articles": len(set(titles)),
        "runs": {name: row(singles[name], before) for before, name in itertools.pairwise([None, *runs]) if name},
        "ensembles": {
            rule: row(marks(excerpts, Ensemble(members, rule).verdicts(excerpts, outputs), outputs), best)
            for rule in RULES
        },
    }


def _mean(values: np.ndarray) -> float:
    return round(float(np.nanmean(values)), 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="labelled questions, with their articles' titles")
    parser.add_argument("runs", nargs="+", type=Path, help="run directories, named as their records are")
    arguments = parser.parse_args()
    if len({path.name for path in arguments.runs}) < len(arguments.runs):
        parser.error("two run directories have the same name")
    configure_jax()
    runs = {path.name: load_trained(path, "latest") for path in arguments.runs}
    language = runs[arguments.runs[0].name].config.data.language
    options.print_json(compare(runs, Corpus.from_examples(load_examples(arguments.data), language)))
