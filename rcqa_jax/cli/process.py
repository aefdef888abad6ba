"""Settings of the whole process, which a program may choose and a library must not."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
from typing import Any

from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.errors import InputError

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(printable(self.format(record), keep="\n"), file=sys.stderr)


def printable(text: str, keep: str = "") -> str:
    """Text that cannot move a terminal's cursor, recolour it or reorder its line."""
    return "".join(
        c if c.isprintable() or c in keep or c in "\u200c\u200d" else " " if c.isspace() else "\ufffd" for c in text
    )


def configure_logging() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It only feeds data, and would announce oneDNN.
    logging.getLogger("absl").setLevel(logging.ERROR)
    logger = logging.getLogger("rcqa_jax")
    logger.handlers, logger.propagate = [_AboveProgressBar()], False
    logger.setLevel(logging.INFO)


def configure_jax(batch_size: int | None = None, distributed: dict[str, Any] | None = None) -> None:
    """Call before anything runs on a device. `distributed` holds the arguments of `jax.distributed.initialize`."""
    _keep_freed_memory()
    import jax

    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(files.cache_directory("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A scan runs on one core, so each core becomes a device with its own share of the batch.
    is_chosen = jax.config.jax_num_cpu_devices > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")  # type: ignore[attr-defined]
    if not is_chosen:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jax.config.update("jax_num_cpu_devices", max(n for n in range(1, cores + 1) if (batch_size or n) % n == 0))
    if distributed is not None:
        # Gloo greets on standard output, which is for results.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        try:
            jax.distributed.initialize(**distributed)
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"could not join the other hosts ({error}); name them with --coordinator, --hosts and --host-id"
            ) from None
        if jax.process_index():
            logging.getLogger("rcqa_jax").setLevel(logging.WARNING)


def collect_garbage_seldom() -> None:
    """For a brief command, which would spend a third of its time searching its libraries' objects for cycles."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _keep_freed_memory() -> None:
    """By default glibc hands a step's buffers back to the system, and the next step faults every page in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(option, value)
