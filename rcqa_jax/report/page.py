"""Gathers the runs' analyses and fills in the template."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rcqa_jax import files, metrics
from rcqa_jax.datasets.examples import Example, require_labels
from rcqa_jax.datasets.sources import load_corpus
from rcqa_jax.errors import InputError
from rcqa_jax.report import plots
from rcqa_jax.report.analysis import Analysis, breakdowns, differing_settings, f1_differences
from rcqa_jax.report.attention import chosen_questions
from rcqa_jax.storage.run import Run
from rcqa_jax.storage.trained import Trained


def write_report(
    models: Mapping[str, Trained], out: Path, data: str | None, encoding: str, questions: Sequence[str]
) -> None:
    """Every model answers the same questions, so that their scores can be compared. The keys are directories."""
    runs = list(map(Run, models))
    source = data or next((str(run.eval_file) for run in runs if run.exists()), None)
    if source is None:
        raise InputError("an exported reader has no evaluation set of its own; give one with --data")
    names = [run.directory.resolve().name for run in runs]
    analyses, drawn = [], list[int]()
    for name, run, trained in zip(
        names if len(set(names)) == len(names) else models, runs, models.values(), strict=True
    ):
        corpus = load_corpus(source, "validation", dataclasses.replace(trained.config.data, encoding=encoding))
        require_labels(corpus.examples, source)
        drawn = drawn or chosen_questions(corpus, questions)
        analyses.append(Analysis.of(name, trained, run.metrics(), corpus, drawn))
    with files.atomic(out) as scratch:
        scratch.write_text(_render(corpus.examples, analyses), encoding="utf-8", errors="replace")


def _render(examples: Sequence[Example], analyses: Sequence[Analysis]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    exact = [
        np.array([metrics.exact_and_f1(e, a.text)[0] for e, a in zip(examples, each.answers, strict=True)])
        for each in analyses
    ]
    return environment.get_template("page.html").render(
        analyses=analyses,
        questions=len(examples),
        labels={**metrics.LABELS, "calibration_error": "calibration error"},
        differences=f1_differences(examples, analyses),
        settings=differing_settings(analyses),
        colour=plots.colour,
        curves=plots.curves(analyses) if any(analysis.log for analysis in analyses) else None,
        breakdowns=breakdowns(examples, analyses),
        calibration=plots.calibration(analyses, np.array([not example.answers for example in examples]), exact),
        heat_map=plots.heat_map,
        browsed=_browsed(examples, analyses),
    )


def _browsed(examples: Sequence[Example], analyses: Sequence[Analysis]) -> dict[str, Any]:
    contexts = {context: index for index, context in enumerate(dict.fromkeys(example.context for example in examples))}
    return {
        "contexts": list(contexts),
        "questions": [
            (e.id, e.question, contexts[e.context], [gold.text for gold in e.answers or ()]) for e in examples
        ],
        "names": [analysis.name for analysis in analyses],
        "answers": [
            [
                (a.text, a.start, a.end, round(a.score, 3), round(f1, 3))
                for a, f1 in zip(each.answers, each.f1s.tolist(), strict=True)
            ]
            for each in analyses
        ],
    }
