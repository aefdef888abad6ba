"""The character CNN: a convolution over each word's characters, max-pooled."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from rcqa_jax.ops import native, paths
from rcqa_jax.ops.arrays import MASKED

Spellings = Int[Array, "words letters"]
# What each character adds to a filter's response at each place of the window.
Responses = Float[Array, "width alphabet filters"]
Pooled = Float[Array, "words filters"]


def pooled_convolution(
    spellings: Spellings, table: Float[Array, "alphabet dim"], kernel: Float[Array, "width dim filters"]
) -> Pooled:
    """Each filter's largest response over a word's characters, with the window centred on each in turn.

    Character 0 pads. Only the winning window has a gradient, so it is found outside autodiff.
    """
    responses, width = table @ kernel, len(kernel)
    if paths.is_native(responses):
        return _native(native.Kernel.of("pooled_convolution"), responses, spellings.astype(jnp.int32))
    padded = jnp.pad(spellings, ((0, 0), ((width - 1) // 2, width // 2)))
    if paths.current() == paths.ONNX:  # With no gradient to spare, it is the plain equation.
        windows = sum(responses[place][padded[:, place : place + spellings.shape[1]]] for place in range(width))
        return jnp.where(spellings[:, :1] > 0, jnp.where(spellings[..., None] > 0, windows, MASKED).max(axis=1), 0)
    start = _winning_windows(padded, spellings > 0, *lax.stop_gradient((table, kernel)))
    terms = [
        jnp.take_along_axis(responses[place], jnp.take_along_axis(padded, start + place, axis=1), axis=0)
        for place in range(width)
    ]
    return sum(terms[1:], terms[0]) * (spellings > 0).any(axis=1, keepdims=True)


def _winning_windows(padded: Spellings, real: Array, table: Array, kernel: Array) -> Int[Array, "words filters"]:
    def step(carry: tuple, inputs: tuple[Array, Array, Array]) -> tuple[tuple, None]:
        (window, best, start), (position, entering, is_real) = carry, inputs
        window = [*window, table[entering]]
        response = sum(x @ matrix for x, matrix in zip(window, kernel, strict=True))
        wins = (response > best) & is_real[:, None]
        return (window[1:], jnp.where(wins, response, best), jnp.where(wins, position, start)), None

    lead, shape = len(kernel) - 1, (len(padded), kernel.shape[-1])
    carry = [table[x] for x in padded.T[:lead]], jnp.full(shape, -jnp.inf, table.dtype), jnp.zeros(shape, jnp.int32)
    return lax.scan(step, carry, (jnp.arange(real.shape[1]), padded.T[lead:], real.T))[0][2]


@jax.custom_vjp
def _native(kernel: native.Kernel, responses: Responses, spellings: Spellings) -> Pooled:
    return _native_forward(kernel, responses, spellings)[0]


def _native_forward(kernel: native.Kernel, responses: Responses, spellings: Spellings) -> tuple:
    largest, centres = kernel.forward((responses, spellings), [(len(spellings), responses.shape[-1])] * 2)
    return largest, (kernel, responses, spellings, centres)


def _native_backward(saved: Any, cotangent: Pooled) -> tuple:
    kernel, responses, spellings, centres = saved
    return None, kernel.backward((spellings, centres, cotangent), responses), None


_native.defvjp(_native_forward, _native_backward)
