"""Deciding between a span and an abstention, for one model or for an ensemble."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rcqa_jax.inference.decoding import Candidates


class Verdict(NamedTuple):
    candidates: Candidates  # calibrated
    abstains: bool
    threshold: float | None  # what decided that, if it was not the comparison with the best span
    raw: Candidates

    @property
    def end_confidence(self) -> float:
        """The uncalibrated probability of the chosen end, which is the null token's for an abstention."""
        best = self.candidates.best
        return self.candidates.null_end if self.abstains or best is None else float(self.candidates.ends[sum(best)])


def decide(raw: Candidates, calibration: Callable[[Candidates], Candidates], threshold: float | None) -> Verdict:
    """Without a threshold the rule is the papers': abstain if the null span is likelier than the best one."""
    calibrated = calibration(raw)
    abstains = raw.no_answer > raw.best_score if threshold is None else calibrated.no_answer > threshold
    return Verdict(calibrated, abstains or raw.best is None, threshold, raw)


def average(verdicts: Sequence[Verdict]) -> Verdict:
    """Decides as one model would whose probabilities, and threshold if all have one, were the members' means."""
    thresholds = [verdict.threshold for verdict in verdicts if verdict.threshold is not None]
    threshold = float(np.mean(thresholds)) if len(thresholds) == len(verdicts) else None
    calibrated = _mean([verdict.candidates for verdict in verdicts])
    return decide(_mean([verdict.raw for verdict in verdicts]), lambda _: calibrated, threshold)


def most_confident(verdicts: Sequence[Verdict]) -> Verdict:
    """The poster's rule: the answer of the member that is most confident of its end index."""
    return max(verdicts, key=lambda verdict: verdict.end_confidence)


def vote(verdicts: Sequence[Verdict]) -> Verdict:
    """The span, or the abstention, that most members chose. Their mean probabilities break a tie.

    Where all have a threshold, that decides whether to abstain, as it does for the average.
    """
    averaged = average(verdicts)
    mean, votes = averaged.candidates, [None if each.abstains else each.candidates.best for each in verdicts]
    if averaged.threshold is not None:
        votes = [None] if averaged.abstains else [place for place in votes if place] or [mean.best]
    counts = collections.Counter(votes)
    winner = max(counts, key=lambda place: (counts[place], mean.no_answer if place is None else mean.scores[place]))
    if winner is None:
        return averaged._replace(abstains=True)
    # The winner must rank first, so no other span may keep a score as high.
    scores = np.minimum(mean.scores, np.nextafter(mean.scores[winner], 0))
    scores[winner] = mean.scores[winner]
    return averaged._replace(candidates=dataclasses.replace(mean, scores=scores), abstains=False)


RULES = {"average": average, "poster": most_confident, "vote": vote}


def _mean(members: Sequence[Candidates]) -> Candidates:
    no_answer, scores = float(np.mean([m.no_answer for m in members])), np.mean([m.scores for m in members], axis=0)
    return dataclasses.replace(members[0], no_answer=no_answer, scores=scores)
