"""Keeps a command's output from landing on what it, or a later command, reads."""

from collections.abc import Iterable
from pathlib import Path

from rcqa_jax import files
from rcqa_jax.errors import InputError
from rcqa_jax.storage import export, seen

# Each kind of stored folder by its manifest, with the other names in it that are its own.
_STORED = {
    "run.json": ("checkpoints", "vocabulary", "eval.npz", "metrics.jsonl", "start.json", seen.FILE),
    export.MANIFEST: ("words.json", "spelling.json", "vectors.safetensors", export.WEIGHTS, export.GRAPH, seen.FILE),
    "sweep.json": (),
}


def check_output(path: Path, inputs: Iterable[str | None] = (), is_folder: bool = False) -> None:
    for source in (Path(name).expanduser() for name in inputs if name):
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"--out would overwrite {source}, which is an input; choose another")
    real = path.resolve()
    for part in (real, *real.parents):
        for manifest, own in _STORED.items():
            is_stored = (part.parent / manifest).is_file() and (
                not own or any((part.parent / name).exists() for name in own)
            )
            if is_stored and part.name.lower() in (manifest, *own):
                raise InputError(
                    f"--out={path} would overwrite part of what is stored in {part.parent}; choose another"
                )
    files.check_writable(path, is_folder)
