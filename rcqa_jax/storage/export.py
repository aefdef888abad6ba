"""An exported reader: a small folder of safetensors and JSON that answers as its run does."""

import dataclasses
import functools
import hashlib
import re
import tempfile
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import safetensors.numpy

from rcqa_jax import files
from rcqa_jax.config import Config, settings
from rcqa_jax.errors import InputError
from rcqa_jax.storage import seen
from rcqa_jax.storage.trained import Trained, read_manifest, reporting_damage
from rcqa_jax.text.glove import GLOVE
from rcqa_jax.text.vectors import Vectors
from rcqa_jax.text.vocabulary import Vocabulary

# Format 2 names its word vectors in place of holding them. Format 1 is written where it will do.
FORMAT = 2
MANIFEST = "reader.json"
WEIGHTS = "weights.safetensors"


def check_export_destination(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} already exists and is not empty; remove it or choose another --out")


def export(trained: Trained, directory: Path, with_vectors: bool = True) -> None:
    check_export_destination(directory)
    named = {} if with_vectors else {"vectors": _named_vectors(trained)}
    directory = directory.absolute()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".export-") as scratch:
        folder = Path(scratch, "reader")
        folder.mkdir()
        trained.vocabulary.save(folder, with_vectors)
        seen.save(trained.seen if with_vectors else seen.NOTHING, folder)
        weights = {name: np.asarray(weight, order="C") for name, weight in settings.flatten(trained.params).items()}
        (folder / WEIGHTS).write_bytes(safetensors.numpy.save(weights))
        manifest = {
            "format": FORMAT if named else 1,
            **named,
            "config": dataclasses.asdict(without_folders(trained.config)),
            "step": trained.step,
            "evaluation": trained.evaluation,
            "sha256": {path.name: _digest(path) for path in sorted(folder.iterdir())},
        }
        files.write_json(folder / MANIFEST, manifest)
        folder.replace(directory)


def load_export(directory: Path) -> Trained:
    manifest = read_manifest(directory / MANIFEST, FORMAT)
    with reporting_damage(directory):
        for name, digest in manifest["sha256"].items():
            if _digest(directory / PurePath(name).name) != digest:
                raise InputError(f"{directory / name} is damaged: it is not the file that was exported. Copy it again")
        params = _nested(safetensors.numpy.load_file(directory / WEIGHTS))
        config = exported_config(directory)
        vocabulary = Vocabulary.load(
            directory, _fetched(directory, **manifest["vectors"]) if "vectors" in manifest else None
        )
        return Trained(config, vocabulary, params, manifest["step"], manifest["evaluation"], seen.load(directory))


def _named_vectors(trained: Trained) -> dict[str, str]:
    source = trained.config.data.vectors
    if source != GLOVE and not re.fullmatch(r"spacy:\w+", source):
        raise InputError(
            f"an export can do without only vectors that others can fetch: {GLOVE} or spacy:NAME, not {source}"
        )
    return {"source": source, "sha256": trained.vocabulary.vectors.checksum()}


def _fetched(directory: Path, source: str, sha256: str) -> Vectors:
    how = f"`python -m spacy download {source.removeprefix('spacy:')}` installs them"
    try:
        vectors = Vectors.rebuild(directory, source)
    except InputError:
        if source == GLOVE:
            raise
        raise InputError(f"{directory} needs the word vectors {source}, which are not installed; {how}") from None
    if vectors.checksum() != sha256:
        raise InputError(f"{directory} was trained with another version of the word vectors {source} than is installed")
    return vectors


def exported_config(directory: Path) -> Config:
    with reporting_damage(directory):
        return settings.build(Config, settings.flatten(read_manifest(directory / MANIFEST, FORMAT)["config"]))


def _nested(weights: dict[str, np.ndarray]) -> dict[str, Any]:
    """As Flax's `unflatten_dict`, which would import JAX."""
    tree: dict[str, Any] = {}
    for path, weight in weights.items():
        *parents, name = path.split(".")
        functools.reduce(lambda node, key: node.setdefault(key, {}), parents, tree)[name] = weight
    return tree


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def without_folders(config: Config) -> Config:
    """An export is for sharing, so it names its sources without saying where they lie."""
    values = settings.flatten(config)
    paths = {key: values[key] for key in ("data.train", "data.eval", "data.vectors", "train.init_from") if values[key]}
    return settings.replace(
        config, {key: path if path.startswith("tfds:") else PurePath(path).name for key, path in paths.items()}
    )
