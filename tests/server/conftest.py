import contextlib
import re
import subprocess
import sys

import pytest

from rcqa_jax import Index
from tests.documents import samples
from tests.inference.test_builtin import ORCHARD

HOSTILE = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


@contextlib.contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "rcqa_jax", "serve", "--port=0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[1] for line in server.stderr if (found := re.search(r"(http://\S+)/", line)))
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def index_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "docs.rcqa"
    with Index(path) as index:
        index.add("skarn.pdf", samples.pdf())
        index.add(f"{HOSTILE}.txt", f"🚢🚢 {ORCHARD} {HOSTILE} \ud800")
    return path


@pytest.fixture(scope="session")
def url(index_file):
    with serving("--index", index_file) as address:
        yield address


@pytest.fixture(scope="session")
def locked_url():
    """It has a token, and no documents."""
    with serving("--token=sesame") as address:
        yield address
