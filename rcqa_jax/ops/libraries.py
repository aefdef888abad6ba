"""Finds the compiled kernels: one library for each instruction set, which `native/` builds at install time."""

import ctypes
import functools
import importlib.metadata
import os
from pathlib import Path

# These round the factors of their products to bfloat16, as a TPU does.
ROUNDING = "avx512bf16"
# The fastest of the exact ones first. Only the sanitizer's build has the emulated one.
INSTRUCTION_SETS = ("avx512", "avx2", "neon", "sse2", "emulated512", ROUNDING)
# What native/probe.cc must report, or the libraries were built from another version.
INTERFACE = 1


@functools.cache
def usable() -> dict[str, Path]:
    """The libraries that this CPU can run, in the order above."""
    for folder in _folders():
        try:
            probe = ctypes.CDLL(str(folder / "libprobe.so"))
        except OSError:
            continue
        if probe.rcqa_interface() == INTERFACE:
            probe.rcqa_cpu_supports.restype = ctypes.c_bool
            paths = {name: folder / f"lib{name}.so" for name in INSTRUCTION_SETS}
            return {
                name: path for name, path in paths.items() if path.exists() and probe.rcqa_cpu_supports(name.encode())
            }
    return {}


def _folders() -> list[Path]:
    if chosen := os.environ.get("RCQA_KERNEL_LIBRARIES"):
        return [Path(chosen).absolute()]
    # A checkout has none of its own, and uses those of the package that was installed from it.
    installed = (each.locate_file("rcqa_jax/ops/lib") for each in importlib.metadata.distributions(name="rcqa_jax"))
    return [Path(__file__).parent / "lib", *(Path(str(folder)) for folder in installed)]
