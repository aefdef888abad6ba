"""One trained model or several, answering the questions of a corpus together."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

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
from rcqa_jax.text.encoder import open_encoder

Outputs = Sequence[Sequence[LogProbabilities]]

# The rules for abstaining. The first declines only a context that is beside the point, and the second near misses too.
EVERYDAY, STRICT = "everyday", "strict"
BACKENDS = ("auto", "onnx", "jax")

log = logging.getLogger(__name__)


def check_rule(rule: str) -> None:
    if rule not in (EVERYDAY, STRICT):
        raise InputError(f"there is no rule {rule!r}; choose {EVERYDAY} or {STRICT}")


def member_verdicts(
    excerpts: Excerpts,
    outputs: Sequence[LogProbabilities],
    abstain: str,
    calibration: Calibration,
    threshold: float | None = None,
) -> Iterator[Verdict]:
    """By the strict rule. A given threshold overrides the model's own."""
    if threshold is None and abstain == "fitted":
        threshold = calibration.threshold
    for example in range(len(excerpts.corpus)):
        yield decide(candidates(excerpts, outputs, example), calibration, threshold)


def everyday_verdicts(
    excerpts: Excerpts, outputs: Sequence[LogProbabilities], stored: Mapping[str, Any], threshold: float | None
) -> Iterator[Verdict]:
    """The best of many passages looks better than a single one does, so each case has its own calibration."""
    outputs = [output.everyday() for output in outputs]
    for example, is_searched in enumerate(excerpts.is_searched):
        calibration = Calibration(**stored.get("searched" if is_searched else "single", {"threshold": 0.5}))
        yield decide(
            candidates(excerpts, outputs, example),
            calibration,
            calibration.threshold if threshold is None else threshold,
        )


class Ensemble:
    """Members may differ in architecture and vocabulary. They share tokens, and the first one's windows."""

    def __init__(self, members: Sequence[Trained], rule: str = "average", backend: str = "auto") -> None:
        if rule not in RULES:
            raise InputError(f"there is no ensemble rule {rule!r}; choose one of {', '.join(RULES)}")
        languages = sorted({member.config.data.language for member in members})
        if len(languages) > 1:
            raise InputError(f"the members of an ensemble must share data.language, but have {' and '.join(languages)}")
        if backend not in BACKENDS:
            raise InputError(f"there is no backend {backend!r}; choose one of {', '.join(BACKENDS)}")
        self.members, self.config, self._rule = members, members[0].config, RULES[rule]
        # The first that any member has finds passages by their meaning.
        self.encoder = next(filter(None, (open_encoder(member.config.model) for member in members)), None)
        self.scorers = [_scorer(member, backend) for member in members]

    @classmethod
    def load(
        cls,
        directories: Sequence[str | os.PathLike[str]],
        checkpoint: str = "best",
        rule: str = "average",
        trust_code: bool = False,
        backend: str = "auto",
    ) -> "Ensemble":
        if not directories:
            raise InputError("the list of models is empty; name a run directory, an export or `builtin`")
        members = [load_trained(directory, checkpoint, trust_code) for directory in directories]
        for directory, member in zip(directories, members, strict=True):
            if not member.evaluation:
                log.warning("%s was saved between evaluations, so its probabilities are not calibrated.", directory)
        return cls(members, rule, backend)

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
        self, corpus: Corpus, threshold: float | None = None, rule: str = STRICT, progress: bool = False
    ) -> list[Answer]:
        verdicts = self.verdicts(*self.point(corpus, progress), threshold, rule)
        return [top_answers(corpus, index, verdict, 1)[0] for index, verdict in enumerate(verdicts)]

    def point(self, corpus: Corpus, progress: bool = False) -> tuple[Excerpts, Outputs]:
        """Chooses what is read for each question, and reads it."""
        excerpts = Excerpts.choose(corpus, self.config.decode)
        return excerpts, self.read(excerpts, progress)

    def read(self, excerpts: Excerpts, progress: bool = False) -> Outputs:
        """Each member's log-probabilities of each row's starts and ends."""
        return [scorer.spans(excerpts, progress) for scorer in self.scorers]

    def verdicts(
        self, excerpts: Excerpts, outputs: Outputs, threshold: float | None = None, rule: str = STRICT
    ) -> Iterator[Verdict]:
        check_rule(rule)
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"the threshold is a probability, between 0 and 1, not {threshold}")
        streams = [_verdicts(*pair, excerpts, threshold, rule) for pair in zip(self.members, outputs, strict=True)]
        return streams[0] if len(streams) == 1 else map(self._rule, zip(*streams, strict=True))

    def member_scores(
        self, excerpts: Excerpts, outputs: Outputs, threshold: float | None = None, rule: str = STRICT
    ) -> list[dict[str, float]]:
        return [
            evaluate(excerpts, _verdicts(member, own, excerpts, threshold, rule), [own])
            for member, own in zip(self.members, outputs, strict=True)
        ]


def _verdicts(
    member: Trained, outputs: Sequence[LogProbabilities], excerpts: Excerpts, threshold: float | None, rule: str
) -> Iterator[Verdict]:
    if rule == EVERYDAY and member.config.model.relevance_head:
        return everyday_verdicts(excerpts, outputs, member.evaluation.get(EVERYDAY, {}), threshold)
    calibration = Calibration(**member.evaluation.get("calibration", {}))
    return member_verdicts(excerpts, outputs, member.config.decode.abstain, calibration, threshold)


def _scorer(member: Trained, backend: str) -> Any:
    """Each back end's library is imported only if it is used."""
    if member.graph and backend != "jax":
        from rcqa_jax.inference.onnx.scorer import OnnxScorer

        return OnnxScorer(member)
    if backend == "onnx":
        raise InputError("this model holds no ONNX graph; `rcqa export` adds one to any network that can be converted")
    from rcqa_jax.inference.scorer import Scorer

    return Scorer(member.config.model, member.vocabulary, member.params)
