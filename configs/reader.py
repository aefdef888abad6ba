"""The bundled reader: `recommended`, taught the questions that people really ask. docs/reader.md has its data.

python main.py --config=configs/reader.py
python main.py --config=configs/reader.py:contextual     # with a frozen sentence encoder
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    words = argument.split(",")
    config = named_config("recommended", ",".join(word for word in words if word != "contextual"))
    config.data.near_misses = True
    config.data.negatives = 0.3
    config.data.cropped_contexts = 0.3
    config.data.keyword_questions = 0.12
    config.data.reworded_questions = 0.3
    config.data.mistyped_questions = 0.03
    config.data.max_answer_tokens = 40

    config.model.relevance_head = True
    if "contextual" in words:
        config.model.encoder = "Xenova/all-MiniLM-L6-v2"

    config.decode.max_answer_tokens = 30
    config.decode.search_temperature = 1.0
    return config
