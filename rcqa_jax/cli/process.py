"""Settings of the whole process, which a program may choose and a library must not."""

import atexit
import ctypes
import functools
import gc
import logging
import mmap
import os
import platform
import re
import signal
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.text import hub

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
# How much more than its peak need the process may keep.
IDLE_BYTES = 600 * 2**20


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            tqdm.write(printable(self.format(record), keep="\n"), file=sys.stderr)
        except BrokenPipeError:  # Nobody is listening any more. Training saves on this signal.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            signal.raise_signal(signal.SIGTERM)


def printable(text: str, keep: str = "") -> str:
    """Text that cannot move a terminal's cursor, recolour it or reorder its line."""
    return "".join(
        c if c.isprintable() or c in keep or c in "\u200c\u200d" else " " if c.isspace() else "\ufffd" for c in text
    )


def configure_logging() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It only feeds data, and would announce oneDNN.
    # Orbax logs, with tracebacks, what it also raises.
    for name in ("absl", "asyncio", "concurrent.futures"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    sys.unraisablehook = _unless_left_over
    logger = logging.getLogger("rcqa_jax")
    logger.handlers, logger.propagate = [_AboveProgressBar()], False
    logger.setLevel(logging.INFO)


def _unless_left_over(unraisable: Any) -> None:
    """Once one read or write of a checkpoint has failed, each of the others reports that nobody waits for it."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def configure_jax(batch_size: int | None = None) -> None:
    """Call before anything runs on a device."""
    _keep_freed_memory()
    import jax

    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache := files.cache_directory("compiled")))
        _drop_unreadable_entries(cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A scan runs on one core, so each core becomes a device with its own share of the batch.
    is_chosen = jax.config.jax_num_cpu_devices > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")  # type: ignore[attr-defined]
    if not is_chosen:
        cores = hub.cores()
        jax.config.update("jax_num_cpu_devices", max(n for n in range(1, cores + 1) if (batch_size or n) % n == 0))


def _drop_unreadable_entries(cache: Path) -> None:
    """JAX never replaces a damaged entry. It only warns, with the name of the function that the entry is for."""
    show = warnings.showwarning

    def drop_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if found := re.match(r"Error reading persistent compilation cache entry for '([\w-]+)'", str(message)):
            for entry in cache.glob(f"{found[1]}-*"):
                entry.unlink(missing_ok=True)
        else:
            show(message, *details, **more)

    warnings.showwarning = drop_or_show


def collect_garbage_seldom() -> None:
    """For a brief command, which would spend much of its time searching its libraries' objects for cycles."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


@functools.cache
def _keep_freed_memory() -> None:
    """By default glibc hands a step's buffers back to the system, and the next step faults every page in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1)):
        libc.mallopt(option, value)
    threading.Thread(target=_hand_back_idle_memory, args=[libc], daemon=True).start()


def _hand_back_idle_memory(libc: ctypes.CDLL) -> None:
    """glibc often cannot reuse the room of an aligned buffer, so kept memory would grow to several times the need."""
    needed = 0
    while True:
        time.sleep(0.1)
        if _resident_bytes() > needed + IDLE_BYTES:
            libc.malloc_trim(0)
            needed = max(needed, _resident_bytes())


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
