"""The optimiser, its schedule, and the decay of its rate on a plateau."""

import optax

from rcqa_jax.config import OptimizerConfig

DEFAULT_RATES = {"adadelta": 0.5, "adam": 1e-3}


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
