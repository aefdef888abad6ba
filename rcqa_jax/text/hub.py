"""Other people's models, from the Hugging Face hub or a folder, and how ONNX Runtime is set up to run them."""

import concurrent.futures
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rcqa_jax.errors import InputError

# In order of preference.
GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"


def find(model: str, names: Sequence[str]) -> Path | None:
    """The first of these files that the model has. One that was fetched before needs no network."""
    if (folder := Path(model).expanduser()).is_dir():
        return next((folder / name for name in names if (folder / name).is_file()), None)

    import huggingface_hub
    from huggingface_hub import errors

    try:
        for name in names:
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(model, name), str):
                return Path(cached)
        for name in names:
            try:
                return Path(huggingface_hub.hf_hub_download(model, name))
            except errors.LocalEntryNotFoundError:
                raise
            except errors.EntryNotFoundError:
                continue
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise InputError(f"{model} is neither a folder nor a model on the Hugging Face hub") from None
    except Exception as error:  # Its HTTP library has changed between releases, and the errors with it.
        raise InputError(
            f"could not fetch {model} from the Hugging Face hub ({type(error).__name__}). It is needed only once: "
            "connect to the network, or copy the hub's cache from a machine that has it and set HF_HOME"
        ) from error
    return None


def session_options(threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # A plan of memory is kept for every shape that was seen, and nearly every text has a new one.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def threads() -> concurrent.futures.ThreadPoolExecutor:
    """A thread for each core. One text is too small to share between cores, so texts are shared out."""
    return _threads_of(os.getpid())  # A forked child has none of its parent's.


@functools.cache
def _threads_of(process: int) -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(cores(), "reader")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
