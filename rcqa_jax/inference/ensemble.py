"""One trained model or several, answering the questions of a corpus together."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence

import numpy as np

from rcqa_jax.config import DecodeConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.errors import InputError
from rcqa_jax.inference.answers import Answer, top_answers
from rcqa_jax.inference.calibration import Calibration
from rcqa_jax.inference.decoding import LogProbabilities, candidates
from rcqa_jax.inference.evaluation import evaluate
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.inference.verdicts import RULES, Verdict, decide
from rcqa_jax.storage import seen
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.trained import Trained

Outputs = Sequence[Sequence[LogProbabilities]]

log = logging.getLogger(__name__)


def member_verdicts(
    excerpts: Excerpts,
    outputs: Sequence[LogProbabilities],
    config: DecodeConfig,
    calibration: Calibration,
    threshold: float | None = None,
) -> Iterator[Verdict]:
    """A given threshold overrides the model's own rule."""
    if threshold is None and config.abstain == "fitted":
        threshold = calibration.threshold
    for example in range(len(excerpts.corpus)):
        yield decide(candidates(excerpts, outputs, example, config.max_answer_tokens), calibration, threshold)


class Ensemble:
    """Members may differ in architecture and vocabulary. They share tokens, and the first one's windows."""

    def __init__(self, members: Sequence[Trained], rule: str = "average") -> None:
        if rule not in RULES:
            raise InputError(f"there is no ensemble rule {rule!r}; choose one of {', '.join(RULES)}")
        languages = sorted({member.config.data.language for member in members})
        if len(languages) > 1:
            raise InputError(f"the members of an ensemble must share data.language, but have {' and '.join(languages)}")
        from rcqa_jax.inference.scorer import Scorer  # It alone needs JAX.

        self.members, self.config, self._rule = members, members[0].config, RULES[rule]
        self.scorers = [Scorer(member.config.model, member.vocabulary, member.params) for member in members]

    @classmethod
    def load(
        cls,
        directories: Sequence[str | os.PathLike[str]],
        checkpoint: str = "best",
        rule: str = "average",
        trust_code: bool = False,
    ) -> "Ensemble":
        if not directories:
            raise InputError("the list of models is empty; name a run directory, an export or `builtin`")
        members = [load_trained(directory, checkpoint, trust_code) for directory in directories]
        for directory, member in zip(directories, members, strict=True):
            if not member.evaluation:
                log.warning("%s was saved between evaluations, so its probabilities are not calibrated.", directory)
        return cls(members, rule)

    def warn_of_seen(self, corpus: Corpus) -> None:
        known = np.concatenate([member.seen for member in self.members])
        if len(known) and (count := np.isin(seen.digests(corpus.examples), known).sum()):
            log.warning(
                "The model trained on %d of these %d questions, so the scores flatter it. Use questions that it has "
                "not seen, as `rcqa train --mode=eval` does.",
                count,
                len(corpus),
            )

    def answer(
        self, corpus: Corpus, top_k: int = 1, threshold: float | None = None, progress: bool = False
    ) -> list[list[Answer]]:
        if top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}")
        verdicts = self.verdicts(*self.point(corpus, progress), threshold)
        return [top_answers(corpus, index, verdict, top_k) for index, verdict in enumerate(verdicts)]

    def point(self, corpus: Corpus, progress: bool = False) -> tuple[Excerpts, Outputs]:
        """Chooses what is read for each question, and gives each member's log-probabilities of its starts and ends."""
        excerpts = Excerpts.choose(corpus, self.config.decode)
        return excerpts, [scorer.spans(excerpts, progress) for scorer in self.scorers]

    def verdicts(self, excerpts: Excerpts, outputs: Outputs, threshold: float | None = None) -> Iterator[Verdict]:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"the threshold is a probability, between 0 and 1, not {threshold}")
        streams = [self._member_verdicts(index, excerpts, outputs, threshold) for index in range(len(self.members))]
        return streams[0] if len(streams) == 1 else map(self._rule, zip(*streams, strict=True))

    def member_scores(
        self, excerpts: Excerpts, outputs: Outputs, threshold: float | None = None
    ) -> list[dict[str, float]]:
        return [
            evaluate(excerpts, self._member_verdicts(index, excerpts, outputs, threshold), [outputs[index]])
            for index in range(len(self.members))
        ]

    def _member_verdicts(
        self, index: int, excerpts: Excerpts, outputs: Outputs, threshold: float | None
    ) -> Iterator[Verdict]:
        member = self.members[index]
        config = dataclasses.replace(self.config.decode, abstain=member.config.decode.abstain)
        calibration = Calibration(**member.evaluation.get("calibration", {}))
        return member_verdicts(excerpts, outputs[index], config, calibration, threshold)
