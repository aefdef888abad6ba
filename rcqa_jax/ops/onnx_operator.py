"""Stands for one of ONNX's own operators in a traced network. It can be translated, but never run."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive

primitive = Primitive("onnx_operator")
primitive.def_abstract_eval(lambda *_, shape, **__: jax.core.ShapedArray(shape, jnp.float32))


def onnx_operator(name: str, inputs: list[jax.Array], shape: tuple[Any, ...], **attributes: int | str) -> jax.Array:
    return primitive.bind(*inputs, name=name, shape=shape, attributes=tuple(attributes.items()))
