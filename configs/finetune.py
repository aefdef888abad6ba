"""Adapts the bundled reader, or any other, to your own questions. `train.init_from` gives the architecture too.

python main.py --config=configs/finetune.py --config.data.train=mine.csv
python main.py --config=configs/finetune.py --config.data.train=mine.csv --config.train.init_from=runs/rnet
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import base_config


def get_config(argument: str = "") -> ConfigDict:
    config = base_config(argument)
    config.data.long_contexts = "window"
    config.model.dropout = 0.1
    config.train.init_from = "builtin"
    config.train.batch_size = 16
    config.train.epochs = 3 if argument == "sample" else 8
    config.optimizer.name = "adam"
    config.optimizer.learning_rate = 1e-4
    config.optimizer.schedule = "cosine"
    config.optimizer.warmup_steps = 10
    return config
