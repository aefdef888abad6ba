"""The training loss, as named parts that add up to it."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from rcqa_jax.batch import Lesson, Targets
from rcqa_jax.config import ModelConfig
from rcqa_jax.model.output import Spans

Losses = dict[str, Float[Array, " batch"]]


def example_losses(config: ModelConfig, spans: Spans, targets: Targets) -> Losses:
    """The negative log-likelihood of each gold span, with the answerability head's part of it reweighted."""
    if targets.lesson:
        return _lesson_losses(config, spans, targets.lesson)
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


def _lesson_losses(config: ModelConfig, spans: Spans, lesson: Lesson) -> Losses:
    """The cross-entropies of the span, supposing that there is one, and of whether there is."""
    ends = jnp.stack([spans.start, spans.end], axis=1)
    present = jax.nn.logsumexp(ends[..., 1:], axis=-1, keepdims=True)
    start, end = -(lesson.shares * (jnp.take_along_axis(ends, lesson.places, axis=-1) - present)).sum(axis=-1).T
    losses, weight = (
        {"start_loss": start, "end_loss": end},
        config.answerability_weight if config.answerability_head else 1,
    )
    if spans.doubts is None:
        absent = jnp.maximum(lesson.irrelevant, lesson.near_miss)
        answerability = -absent * ends[..., 0].sum(axis=1) - (1 - absent) * present.sum(axis=(1, 2))
        return {**losses, "answerability_loss": weight * answerability}
    irrelevant, near_miss = map(
        optax.sigmoid_binary_cross_entropy, spans.doubts.T, (lesson.irrelevant, lesson.near_miss)
    )
    return {
        **losses,
        "answerability_loss": weight * near_miss * (1 - lesson.irrelevant) * lesson.is_judged,
        "relevance_loss": weight * irrelevant,
    }
