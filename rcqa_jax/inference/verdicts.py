"""Deciding between a span and an abstention, for one model or for an ensemble."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rcqa_jax.inference.calibration import Calibration
from rcqa_jax.inference.decoding import Candidates


class Verdict(NamedTuple):
    candidates: Candidates  # calibrated
    abstains: bool
    threshold: float | None  # what decided that, if it was not the comparison with the best span

    @property
    def end_confidence(self) -> float:
        """The uncalibrated probability of the chosen end, which is the null token's for an abstention."""
        best = self.candidates.best
        return self.candidates.null_end if self.abstains or best is None else float(self.candidates.ends[sum(best)])


def decide(raw: Candidates, calibration: Calibration, threshold: float | None) -> Verdict:
    """Without a threshold the rule is the papers': abstain if the null span is likelier than the best one."""
    calibrated = calibration(raw)
    abstains = raw.no_answer > raw.best_score if threshold is None else calibrated.no_answer > threshold
    return Verdict(calibrated, abstains or raw.best is None, threshold)


def average(verdicts: Sequence[Verdict]) -> Verdict:
    """Decides by the mean of the members' calibrated probabilities, and of their thresholds if all have one."""
    thresholds = [verdict.threshold for verdict in verdicts if verdict.threshold is not None]
    threshold = float(np.mean(thresholds)) if len(thresholds) == len(verdicts) else None
    return decide(_mean(verdicts), Calibration(), threshold)


def most_confident(verdicts: Sequence[Verdict]) -> Verdict:
    """The poster's rule: the answer of the member that is most confident of its end index."""
    return max(verdicts, key=lambda verdict: verdict.end_confidence)


def vote(verdicts: Sequence[Verdict]) -> Verdict:
    """The span, or the abstention, that most members chose. Their mean probabilities break a tie."""
    mean = _mean(verdicts)
    votes = collections.Counter(None if verdict.abstains else verdict.candidates.best for verdict in verdicts)
    winner = max(votes, key=lambda place: (votes[place], mean.no_answer if place is None else mean.scores[place]))
    if winner is None:
        return Verdict(mean, True, None)
    # The winner must rank first, so no other span may keep a score as high.
    scores = np.minimum(mean.scores, np.nextafter(mean.scores[winner], 0))
    scores[winner] = mean.scores[winner]
    return Verdict(dataclasses.replace(mean, scores=scores), False, None)


RULES = {"average": average, "poster": most_confident, "vote": vote}


def _mean(verdicts: Sequence[Verdict]) -> Candidates:
    members = [verdict.candidates for verdict in verdicts]
    no_answer, scores = float(np.mean([m.no_answer for m in members])), np.mean([m.scores for m in members], axis=0)
    return dataclasses.replace(members[0], no_answer=no_answer, scores=scores)
