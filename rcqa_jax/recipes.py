"""What config files start from."""

from rcqa_jax.config.recipes import base_config, load_config, named_config

__all__ = ["base_config", "load_config", "named_config"]
