"""The questions about real documents in benchmarks/questions, and the documents, which come from Debian's packages."""

import hashlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from rcqa_jax import Index, InputError, files
from rcqa_jax.datasets.examples import Example, Gold

QUESTIONS = Path(__file__).parent.parent / "benchmarks" / "questions"
DOCUMENTS = json.loads((QUESTIONS / "documents.json").read_bytes())
# An answer with this F1 counts as right.
RIGHT_F1 = 0.5


def questions(half: str) -> list[Example]:
    """Each has its document's name for a title, and no context: it is asked of the whole folder."""
    names = {document["name"] for document in DOCUMENTS if document["half"] == half}
    rows = map(json.loads, (QUESTIONS / "questions.jsonl").read_bytes().splitlines())
    return [
        Example(row["id"], "", row["question"], tuple(Gold(text, None) for text in row["answers"]), row["document"])
        for row in rows
        if row["document"] in names
    ]


def index(half: str | None = None) -> Index:
    """Of all the documents, or of one half. It is kept in the cache, with any meanings that a reader adds."""
    folder = fetched()
    opened = Index(files.cache_directory("quality") / f"{half or 'all'}.rcqa")
    opened.update(folder / each["name"] for each in DOCUMENTS if half in (None, each["half"]))
    return opened


def fetched() -> Path:
    folder = files.cache_directory("quality/documents")
    for document in (each for each in DOCUMENTS if not (folder / each["name"]).exists()):
        with tempfile.TemporaryDirectory() as scratch:
            # Debian drops a version once it is superseded, and a document seldom changes with it.
            wanted = f"{document['package']}={document['version']}", document["package"]
            if not shutil.which("apt-get") or not any(_succeeds(scratch, "apt-get", "download", x) for x in wanted):
                raise InputError(f"could not download {wanted[0]}; it takes Debian 12, after `apt-get update`")
            _succeeds(scratch, "dpkg-deb", "--extract", str(next(Path(scratch).glob("*.deb"))), ".")
            content = Path(scratch, document["path"]).read_bytes()
        if hashlib.sha256(content).hexdigest() != document["sha256"]:
            raise InputError(f"{document['path']} has changed since {wanted[0]}; put that version's in {folder}")
        (folder / document["name"]).write_bytes(content)
    return folder


def _succeeds(folder: str, *command: str) -> bool:
    return not subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
