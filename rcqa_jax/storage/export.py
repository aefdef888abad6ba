"""An exported reader: a small folder of safetensors, JSON and ONNX that answers as its run does."""

import dataclasses
import functools
import hashlib
import json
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
GRAPH = "network.onnx"


def check_export_destination(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} already exists and is not empty; remove it or choose another --out")


def export(trained: Trained, directory: Path, with_vectors: bool = True, with_digests: bool = False) -> None:
    check_export_destination(directory)
    named = {} if with_vectors else {"vectors": _named_vectors(trained)}
    directory = directory.absolute()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".export-") as scratch:
        folder = Path(scratch, "reader")
        folder.mkdir()
        trained.vocabulary.save(folder, with_vectors)
        seen.save(trained.seen if with_vectors or with_digests else seen.NOTHING, folder)
        (folder / WEIGHTS).write_bytes(_packed(trained.params))
        if trained.graph:
            (folder / GRAPH).write_bytes(trained.graph)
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
        config = settings.build(Config, settings.flatten(manifest["config"]))
        if config.model.encoder and (directory / config.model.encoder).is_dir():
            config = settings.replace(config, {"model.encoder": str(directory.absolute() / config.model.encoder)})
        vocabulary = Vocabulary.load(
            directory, _fetched(directory, **manifest["vectors"]) if "vectors" in manifest else None
        )
        graph = (directory / GRAPH).read_bytes() if GRAPH in manifest["sha256"] else None
        step, evaluation = manifest["step"], manifest["evaluation"]
        return Trained(config, vocabulary, params, step, evaluation, seen.load(directory), graph)


def weight_offsets(params: Any) -> dict[str, int]:
    """Where each weight starts in the file of them."""
    packed = _packed(params)
    start = 8 + int.from_bytes(packed[:8], "little")
    return {name: start + entry["data_offsets"][0] for name, entry in json.loads(packed[8:start]).items()}


def _packed(params: Any) -> bytes:
    return safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in settings.flatten(params).items()})


def _named_vectors(trained: Trained) -> dict[str, str]:
    source = trained.config.data.vectors
    if source not in (GLOVE, files.BUILTIN) and not re.fullmatch(r"spacy:\w+", source):
        raise InputError(
            f"an export can do without only vectors that others can fetch: {files.BUILTIN}, {GLOVE} or spacy:NAME, "
            f"not {source}"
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
    paths |= {key: values[key] for key in ("model.encoder", "data.teacher") if re.match(r"[/.~]", values[key] or "")}

    def named(path: str) -> str:
        return path if path.startswith("tfds:") else PurePath(path).name

    extras = tuple(map(named, config.data.extra_train))
    return settings.replace(config, {"data.extra_train": extras} | {key: named(path) for key, path in paths.items()})
