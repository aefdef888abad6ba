"""Scores over every question of a labelled corpus."""

from collections.abc import Iterable, Sequence

import numpy as np

from rcqa_jax import metrics
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.inference.answers import best_span_text
from rcqa_jax.inference.calibration import Outcomes, calibration_error
from rcqa_jax.inference.decoding import LogProbabilities, candidates
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.inference.verdicts import Verdict


def evaluate(
    excerpts: Excerpts, verdicts: Iterable[Verdict], outputs: Sequence[Sequence[LogProbabilities]]
) -> dict[str, float]:
    """The official scores and AvNA, span F1, NLL and the calibration error. `outputs` has one list for each member."""
    corpus = excerpts.corpus
    predictions, span_f1s, no_answer = {}, [], []
    for index, (example, verdict) in enumerate(zip(corpus.examples, verdicts, strict=True)):
        text = best_span_text(corpus, index, verdict)
        predictions[example.id] = "" if verdict.abstains else text
        no_answer.append(verdict.candidates.no_answer)
        if example.answers:
            span_f1s.append(metrics.exact_and_f1(example, text)[1])
    scores = metrics.score(corpus.examples, predictions)
    if span_f1s:
        scores["span_f1"] = 100 * float(np.mean(span_f1s))
    if excerpts.gold_rows:
        scores["nll"] = float(gold_nlls(excerpts, outputs).mean())
    return {**scores, "calibration_error": calibration_error(np.array(no_answer), _unanswerable(corpus))}


def question_f1s(corpus: Corpus, verdicts: Iterable[Verdict]) -> np.ndarray:
    texts = (
        "" if verdict.abstains else best_span_text(corpus, index, verdict) for index, verdict in enumerate(verdicts)
    )
    return np.array([100 * metrics.exact_and_f1(*pair)[1] for pair in zip(corpus.examples, texts, strict=True)])


def raw_outcomes(excerpts: Excerpts, outputs: Sequence[LogProbabilities]) -> Outcomes:
    """What a calibration is fitted to."""
    corpus, table = excerpts.corpus, []
    for index, example in enumerate(corpus.examples):
        raw = candidates(excerpts, outputs, index)
        text = best_span_text(corpus, index, Verdict(raw, False, None, raw))
        table.append(
            (raw.no_answer, raw.best_score, *(metrics.exact_and_f1(example, text) if example.answers else (0, 0)))
        )
    null, best, exact, f1 = np.array(table).T
    return Outcomes(null, best, _unanswerable(corpus), exact, f1)


def _unanswerable(corpus: Corpus) -> np.ndarray:
    return np.array([not example.answers for example in corpus.examples], float)


def gold_nlls(excerpts: Excerpts, outputs: Sequence[Sequence[LogProbabilities]]) -> np.ndarray:
    """For each gold row, under the members' mean probability."""
    golds = [(row, *excerpts.rows.span[row]) for row in excerpts.gold_rows]
    likelihoods = np.array(
        [[member[row][0][i] + member[row][1][j] for row, i, j in golds] for member in outputs], float
    )
    return np.log(len(outputs)) - np.logaddexp.reduce(likelihoods, axis=0)
