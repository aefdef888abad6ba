"""The systems of "R-Net and Friends". The argument names a row; `tuned`, published at 65.39 F1, is the default.

python main.py --config=configs/friends.py
python main.py --config=configs/friends.py:char,sample
"""

from typing import Any

from ml_collections import ConfigDict

from rcqa_jax import InputError
from rcqa_jax.recipes import named_config

# Each row is an earlier row and what it changes.
ROWS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "baseline": (None, {}),
    "char": ("baseline", {"model.characters": "cnn"}),
    "char_lstm": ("baseline", {"model.characters": "lstm"}),
    "match": ("char", {"model.match_features": True}),
    "aligned": ("char", {"model.aligned_question": True}),
    "features": ("match", {"model.aligned_question": True}),
    "features1": ("features", {"model.highway_layers": 1}),
    "gated": ("features", {"model.attention": ("gated",)}),
    "series": ("features", {"model.attention": ("bidaf", "gated", "self_matching")}),
    "recursive": ("series", {"model.recursive_gated": True, "model.recursive_self_matching": True}),
    "pointer": ("series", {"model.output": "pointer"}),
    "parallel": ("features", {"model.parallel_attention": ("gated", "self_matching")}),
    "tuned": ("parallel", {"optimizer.plateau_patience": 3}),
}


def changes(row: str) -> dict[str, Any]:
    parent, own = ROWS[row]
    return {**(changes(parent) if parent else {}), **own}


def get_config(argument: str = "") -> ConfigDict:
    words = argument.replace(",", " ").split()
    rows = [word for word in words if word != "sample"] or ["tuned"]
    if len(rows) > 1 or rows[0] not in ROWS:
        raise InputError(f"there is no row {','.join(rows)!r}; choose one of {', '.join(ROWS)}")
    config = named_config("bidaf", "sample" if "sample" in words else "")
    config.update_from_flattened_dict(changes(rows[0]))
    return config
