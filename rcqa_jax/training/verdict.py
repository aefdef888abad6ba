"""Whether fine-tuning helped, in plain words."""

import logging
from collections.abc import Sequence

import numpy as np

from rcqa_jax.datasets.examples import Example
from rcqa_jax.inference.comparison import groups_of, interval
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.inference.evaluation import question_f1s
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.storage.checkpoints import load_run
from rcqa_jax.storage.run import Run

# With fewer questions than this, resampling them understates how much a score can vary.
MIN_QUESTIONS = 30

log = logging.getLogger(__name__)


def of_run(run: Run, excerpts: Excerpts) -> dict[str, object] | None:
    """Sets the best of a run's fine-tuned weights against those that it started from, if it knows their scores."""
    if not (start := run.start()):
        return None
    best = load_run(run, "best")
    model = Ensemble([best if best.step else load_run(run, "latest")])
    after = question_f1s(excerpts.corpus, model.verdicts(excerpts, [model.scorers[0].spans(excerpts)]))
    result = verdict(excerpts.corpus.examples, np.array(start["f1s"]), after, keeps_start=not best.step)
    log.info("%s", result["verdict"])
    return result


def verdict(examples: Sequence[Example], before: np.ndarray, after: np.ndarray, keeps_start: bool) -> dict[str, object]:
    """From each held-out question's F1 with the starting weights and with the fine-tuned ones."""
    change = after - before
    bounds = interval(change, groups_of(examples)) if len(examples) >= MIN_QUESTIONS else None
    scores = (
        f"On {len(examples):,} held-out questions, F1 was {before.mean():.1f} before and is {after.mean():.1f} after"
    )
    if bounds is None:
        finding = (
            f"{scores}. So few questions or contexts cannot tell whether fine-tuning helped: label more, or give "
            "data.eval a larger set."
        )
    else:
        meaning = (
            "helped" if bounds[0] > 0 else "made it worse" if bounds[1] < 0 else "made no difference that they can show"
        )
        finding = (
            f"{scores}: {change.mean():+.1f}, with a 95% interval of {bounds[0]:+.1f} to {bounds[1]:+.1f}. "
            f"Fine-tuning {meaning}."
        )
    if keeps_start:
        finding += (
            " The starting weights scored best, so the run answers with those; --checkpoint=latest takes the new."
        )
    return {"before": float(before.mean()), "after": float(after.mean()), "interval": bounds, "verdict": finding}
