"""The optimiser, its schedule, and the decay of its rate on a plateau."""

from collections.abc import Mapping

import optax

from rcqa_jax.config import OptimizerConfig

DEFAULT_RATES = {"adadelta": 0.5, "adam": 1e-3}
# How many points of F1 above always abstaining show that a model has learnt to answer.
CLEAR_MARGIN = 2.0


def make_schedule(config: OptimizerConfig, horizon: int) -> optax.Schedule:
    """Past the horizon, where a run was extended, the rate stays at its last value."""
    rate, ratio = config.learning_rate or DEFAULT_RATES[config.name], config.final_rate_ratio
    steps = max(horizon - config.warmup_steps, 1)
    after = {
        "constant": optax.constant_schedule(rate),
        "exponential": optax.exponential_decay(rate, steps, ratio, end_value=rate * ratio),
        "cosine": optax.cosine_decay_schedule(rate, steps, alpha=ratio),
    }[config.schedule]
    if not config.warmup_steps:
        return after
    warmup = optax.linear_schedule(rate / (config.warmup_steps + 1), rate, config.warmup_steps)
    return optax.join_schedules([warmup, after], [config.warmup_steps])


def make_optimizer(config: OptimizerConfig, horizon: int) -> optax.GradientTransformation:
    schedule = make_schedule(config, horizon)
    if config.name == "adam":
        rule = optax.adam(schedule, eps=config.epsilon)
    else:
        rule = optax.adadelta(schedule, config.rho, config.epsilon)
    return optax.chain(optax.clip_by_global_norm(config.clip_norm), rule)


def make_plateau(config: OptimizerConfig) -> optax.GradientTransformationExtraArgs:
    """Updated once for each evaluation, with its `selection_error`. The step multiplies its updates by the scale."""
    return optax.contrib.reduce_on_plateau(config.plateau_factor, config.plateau_patience or 2**30, rtol=0, atol=1e-4)


def selection_error(scores: Mapping[str, float]) -> float:
    """What the best checkpoint and the plateau go by; less is better.

    Always abstaining scores 52 F1 on SQuAD 2.0, and a young model's F1 only wanders below that. So F1 counts once it is
    clearly higher, and until then the NLL does. Any such F1 beats any NLL.
    """
    always_abstaining = 100 * scores.get("NoAns_total", 0) / scores["total"]
    if scores["f1"] > always_abstaining + CLEAR_MARGIN:
        return 100 - scores["f1"]
    return 100 + scores.get("nll", 0)
