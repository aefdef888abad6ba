"""A trained model as it is loaded, and the versioned manifest that both stored forms of it start with."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from rcqa_jax.config import Config
from rcqa_jax.errors import InputError
from rcqa_jax.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Trained:
    config: Config
    vocabulary: Vocabulary
    params: Any
    step: int
    # "scores" and "calibration", or nothing for a checkpoint that was not evaluated.
    evaluation: dict[str, Any]
    # Digests of the questions that it trained on, as far as they are known.
    seen: np.ndarray
    # The network as an ONNX model, which only an export has.
    graph: bytes | None = None


def read_manifest(path: Path, newest_format: int) -> dict[str, Any]:
    with reporting_damage(path):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > newest_format:
            raise InputError(
                f"{path.parent} was written by a newer rcqa_jax (format {manifest['format']}; this one reads up to "
                f"{newest_format}). Upgrade rcqa_jax to open it"
            )
    return manifest


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error!r:.200}); copy the whole folder again") from error
