"""Turns a model's raw probabilities into ones that come true as often as they say."""

import dataclasses
from typing import NamedTuple

import numpy as np

from rcqa_jax.inference.decoding import Candidates

# With fewer examples of either outcome than this, a fit would be noise.
MIN_OF_EACH_CLASS = 50
_CLIP = 1e-9

Weights = tuple[float, ...]


class Outcomes(NamedTuple):
    """For each question: the raw probabilities of the null span and the best span, and what that span would earn."""

    null: np.ndarray
    best: np.ndarray
    unanswerable: np.ndarray
    exact: np.ndarray
    f1: np.ndarray


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Two logistic regressions on the log-odds of the null span and of the best span. The defaults change nothing."""

    no_answer: Weights = (1.0, 0.0, 0.0)  # for "the question is unanswerable"
    score: Weights = (0.0, 1.0, 0.0)  # for "the best span is an exact match"
    threshold: float | None = None  # on the first, where abstaining gave the best F1

    @classmethod
    def fit(
        cls,
        outcomes: Outcomes,
        min_answerable_f1: float = 0.0,
        kept: "Calibration | None" = None,
        least: int = MIN_OF_EACH_CLASS,
    ) -> "Calibration":
        """What there are too few outcomes to fit stays as it is in `kept`."""
        null, best, unanswerable, exact, f1 = outcomes
        features, fitted = _features(null, best), kept or cls()
        if _is_enough(exact, least):
            fitted = dataclasses.replace(fitted, score=_regress(features, exact, cls.score))
        if not _is_enough(unanswerable, least):
            return fitted
        no_answer = _regress(features, unanswerable, cls.no_answer)
        threshold = best_threshold(expit(features @ no_answer), unanswerable, f1, min_answerable_f1)
        return cls(no_answer, fitted.score, threshold)

    def no_answer_of(self, outcomes: Outcomes) -> np.ndarray:
        return expit(_features(outcomes.null, outcomes.best) @ self.no_answer)

    def __call__(self, raw: Candidates) -> Candidates:
        """The other spans keep their ratio to the best one."""
        if raw.best is None:
            return dataclasses.replace(raw, no_answer=1.0)
        features = _features(np.array(raw.no_answer), np.array(raw.best_score))
        scores = raw.scores / raw.best_score * expit(features @ self.score)
        return dataclasses.replace(raw, no_answer=float(expit(features @ self.no_answer)), scores=scores)


def best_threshold(no_answer: np.ndarray, unanswerable: np.ndarray, f1: np.ndarray, min_answerable_f1: float) -> float:
    """The threshold with the best F1 of those that keep `min_answerable_f1`, or that come closest to it.

    It lies midway between two questions.
    """
    values, groups = np.unique(no_answer, return_inverse=True)
    earned, lost = (np.append(0, np.bincount(groups, each).cumsum()) for each in (f1, unanswerable))
    needed = min(min_answerable_f1 / 100 * (1 - unanswerable).sum(), earned[-1])
    answered = int(np.where(earned >= needed, earned - lost, -np.inf).argmax())
    edges = np.concatenate([[0], values, [1]])
    return float(edges[answered : answered + 2].mean())


def calibration_error(probabilities: np.ndarray, outcomes: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error, over bins of equal width."""
    groups = np.minimum((probabilities * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(groups, probabilities - outcomes)).sum() / len(outcomes))


def expit(logits: np.ndarray) -> np.ndarray:
    """SciPy's would double the time to a first answer, by its import."""
    return np.exp(-np.logaddexp(0, -logits))


def _features(null: np.ndarray, best: np.ndarray) -> np.ndarray:
    probabilities = np.clip([null, best], _CLIP, 1 - _CLIP)
    return np.stack([*np.log(probabilities / (1 - probabilities)), np.ones_like(null)], axis=-1)


def _is_enough(outcomes: np.ndarray, least: int) -> bool:
    return bool(least <= outcomes.sum() <= len(outcomes) - least)


def _regress(features: np.ndarray, outcomes: np.ndarray, identity: Weights) -> Weights:
    """With a weak pull towards the identity, which keeps separable data from sending the weights to infinity."""
    from scipy.optimize import minimize

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = features @ weights, weights - identity
        value = (np.logaddexp(0, logits) - outcomes * logits).sum() + pull @ pull / 2
        return value, features.T @ (expit(logits) - outcomes) + pull

    return tuple(minimize(loss, identity, jac=True, method="BFGS").x.tolist())
