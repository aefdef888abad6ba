"""Every setting once, its validation, and config files."""

from rcqa_jax.config.schema import Config, DataConfig, DecodeConfig, ModelConfig, OptimizerConfig, TrainConfig

__all__ = ["Config", "DataConfig", "DecodeConfig", "ModelConfig", "OptimizerConfig", "TrainConfig"]
