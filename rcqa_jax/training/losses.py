"""The training loss, as named parts that add up to it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcqa_jax.batch import Targets
from rcqa_jax.config import ModelConfig
from rcqa_jax.model.output import Spans

Losses = dict[str, Float[Array, " batch"]]


def example_losses(config: ModelConfig, spans: Spans, targets: Targets) -> Losses:
    """The negative log-likelihood of each gold span, with the answerability head's part of it reweighted."""
    rows, has_answer = jnp.arange(len(targets.span)), targets.span[:, 0] > 0
    start, end = -spans.start[rows, targets.span[:, 0]], -spans.end[rows, targets.span[:, 1]]
    if not config.answerability_head:
        return {"start_loss": start, "end_loss": end}
    # Each end holds half of the head's log-probability.
    half = jnp.where(has_answer, -jax.nn.logsumexp(spans.start[:, 1:], axis=1), start)
    return {
        "start_loss": start - half,
        "end_loss": end - half,
        "answerability_loss": 2 * config.answerability_weight * half,
    }
