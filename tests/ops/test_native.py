"""Choosing a path, and what the kernels do with a wrong call."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcqa_jax import InputError
from rcqa_jax.ops import libraries, native, paths
from rcqa_jax.ops.attention import Memory, attention
from rcqa_jax.ops.linear import linear
from rcqa_jax.ops.pooled_convolution import pooled_convolution
from rcqa_jax.ops.recurrence import recurrence
from rcqa_jax.ops.recursive_attention import recursive_attention
from tests.ops.checks import NATIVE, Draw, needs_kernels
from tests.ops.test_attention import draw_recursion

DRAW = Draw()
MASK, X = DRAW.mask(2, 3), DRAW(2, 3, 4)
MEMORY = Memory(MASK, X, X, DRAW(4))
USES = {
    "recurrence": lambda x: recurrence([x], MASK, DRAW.cell("gru", 4, 5), DRAW.cell("gru", 4, 5)),
    "attention": lambda x: attention(x, MASK, MEMORY)[0],
    "recursive_attention": lambda x: recursive_attention(
        draw_recursion(DRAW, "lstm", True, 2, 3, 4, 4, 5, 6)._replace(queries=x), MASK, MEMORY, False
    )[0],
    "linear": lambda x: linear([x], DRAW(4, 5), None, MASK),
    "pooled_convolution": lambda x: pooled_convolution(np.array([[1, 2, 0]]), x[0], DRAW(3, 4, 5)),
}


@pytest.fixture(autouse=True)
def nothing_forced(monkeypatch):
    monkeypatch.delenv(paths.VARIABLE, raising=False)


@pytest.mark.skipif("CI" not in os.environ, reason="an install may do without the kernels, but CI must test them")
def test_the_kernels_were_built():
    assert paths.current() in libraries.INSTRUCTION_SETS


@needs_kernels
@pytest.mark.parametrize("name", USES)
def test_an_op_calls_its_kernel_unless_the_variable_says_otherwise(name, monkeypatch):
    def program():
        return str(jax.make_jaxpr(jax.grad(lambda x: USES[name](x).sum()))(X))

    assert f"rcqa_{name}_backward_{NATIVE[0]}" in program()
    monkeypatch.setenv(paths.VARIABLE, " Scan")
    assert "ffi_call" not in program()
    assert f"unset it for {NATIVE[0]}" in paths.describe("float32")


@pytest.mark.skipif(libraries.ROUNDING not in NATIVE, reason="this CPU has no fast bfloat16 products")
def test_only_training_rounds_its_products_and_the_variable_stops_that(monkeypatch):
    assert (paths.current(), paths.current(training=True)) == ("avx512", libraries.ROUNDING)
    monkeypatch.setenv(paths.VARIABLE, "avx512")
    assert paths.current(training=True) == "avx512"


@pytest.mark.parametrize(("platform", "path"), [("gpu", paths.GPU), ("tpu", paths.SCAN)])
def test_an_accelerator_has_its_own_path(monkeypatch, platform, path):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    assert paths.current() == path
    scans = str(jax.make_jaxpr(lambda x: USES["recurrence"](x))(X)).count("scan[")
    assert scans == {"gpu": 1, "tpu": 2}[platform]


def test_a_path_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv(paths.VARIABLE, "avx1024")
    with pytest.raises(InputError, match=r"RCQA_KERNELS=avx1024 cannot run here.*scan"):
        paths.current()


@needs_kernels
def test_other_types_than_float32_take_the_scan():
    assert paths.current(jnp.bfloat16) == paths.SCAN
    assert "model.dtype=float32" in paths.describe("bfloat16")


@pytest.mark.parametrize("fault", ["absent", "stale"])
def test_without_the_right_libraries_the_scan_runs_and_says_how_to_get_them(monkeypatch, tmp_path, fault):
    monkeypatch.setattr(libraries, "usable", libraries.usable.__wrapped__)
    if fault == "absent":
        monkeypatch.setenv("RCQA_KERNEL_LIBRARIES", str(tmp_path))
    else:
        monkeypatch.setattr(libraries, "INTERFACE", libraries.INTERFACE + 1)
    assert paths.current() == paths.SCAN
    assert "make kernels" in paths.describe("float32")


def recorded_calls(monkeypatch, name):
    calls, call = [], native.Kernel._call

    def record(kernel, direction, inputs, outputs, **more):
        calls.append((kernel, direction, jax.device_get(jax.tree.leaves(inputs)), list(outputs), more))
        return call(kernel, direction, inputs, outputs, **more)

    with monkeypatch.context() as patch:
        patch.setattr(native.Kernel, "_call", record)
        jax.grad(lambda x: USES[name](x).sum())(X)
    return calls


@needs_kernels
@pytest.mark.parametrize("name", USES)
def test_any_operand_of_a_wrong_shape_or_type_is_an_error(monkeypatch, name):
    calls = recorded_calls(monkeypatch, name)
    assert [direction for _, direction, *_ in calls] == ["forward", "backward"]
    for kernel, direction, inputs, outputs, more in calls:
        wrong = [(inputs[:-1], outputs), (inputs + inputs[:1], outputs), (inputs, outputs + outputs[:1])]
        for i, array in enumerate(inputs):
            longer = np.pad(array, [(0, 1)] * array.ndim)
            wrong += [([*inputs[:i], x, *inputs[i + 1 :]], outputs) for x in (longer, array.astype(np.int8))]
        for i, shape in enumerate(outputs):
            wrong.append((inputs, [*outputs[:i], tuple(size + 1 for size in shape), *outputs[i + 1 :]]))
        for operands in wrong:
            with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=r"must be \w+\[|too (few|many) arrays"):
                jax.block_until_ready(kernel._call(direction, *operands, **more))


@needs_kernels
@pytest.mark.parametrize("letter", [-1, 3])
def test_a_character_outside_the_alphabet_is_an_error(letter):
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="not in the alphabet"):
        pooled_convolution(np.array([[1, letter]]), X[0], DRAW(3, 4, 5)).block_until_ready()
