"""Adapts a trained reader to your own questions. The architecture and the vocabulary come from `train.init_from`.

python main.py --config=configs/finetune.py --config.train.init_from=runs/rnet --config.data.train=mine.csv
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import base_config


def get_config(argument: str = "") -> ConfigDict:
    config = base_config(argument)
    config.data.long_contexts = "window"
    config.train.require_init = argument != "sample"
    config.train.batch_size = 16
    config.train.epochs = 3 if argument == "sample" else 8
    config.optimizer.name = "adam"
    config.optimizer.learning_rate = 5e-4
    config.optimizer.schedule = "cosine"
    config.optimizer.warmup_steps = 10
    return config
