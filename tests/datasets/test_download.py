"""The real TFDS builder and the real downloader, against a server on loopback."""

import hashlib
import http.server
import io
import threading
import zipfile

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.datasets.squad import squad_dataset_builder

from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.sources import load_splits
from rcqa_jax.errors import DownloadError
from rcqa_jax.files import ASSETS
from rcqa_jax.text.glove import GLOVE
from rcqa_jax.text.vectors import load_vectors
from tests.helpers import CLEAN

DEV = ASSETS / "sample" / "dev.json"


def zipped(text):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(f"{GLOVE}.txt", text)
    return stream.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", len(self.server.files[self.path[1:]]))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        content = self.server.files[self.path[1:]]
        self.wfile.write(content[: len(content) // 2] if self.server.cuts_off else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files = {
        "train-v2.0.json": CLEAN.read_bytes(),
        "dev-v2.0.json": DEV.read_bytes(),
        "glove.zip": zipped("the 1 2\nferry 3 4\n"),
    }
    server.cuts_off, url = False, f"http://127.0.0.1:{server.server_port}/"
    checksums = {
        url + name: tfds.download.checksums.UrlInfo(
            tfds.core.utils.Size(len(data)), hashlib.sha256(data).hexdigest(), name
        )
        for name, data in server.files.items()
    }
    monkeypatch.setattr(squad_dataset_builder, "_URL", url)
    monkeypatch.setattr(squad_dataset_builder.Builder, "url_infos", checksums)
    monkeypatch.setenv("RCQA_GLOVE_URL", url + "glove.zip")
    monkeypatch.setenv("RCQA_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def stop():
        server.shutdown()
        server.server_close()

    server.stop = stop
    yield server
    stop()


def test_tfds_survives_a_cut_off_download_and_then_needs_no_network(server):
    server.cuts_off = True
    with pytest.raises(DownloadError, match=r"tfds:squad/v2\.0"):
        load_splits(DataConfig())
    server.cuts_off = False
    splits = load_splits(DataConfig())
    assert [sorted(split.examples) for split in splits] == [sorted(read_examples(path)) for path in (CLEAN, DEV)]
    server.stop()
    assert load_splits(DataConfig(language="xx"))[0].examples == splits[0].examples


def test_glove_survives_a_cut_off_download_and_is_fetched_once(server, tmp_path):
    server.cuts_off = True
    with pytest.raises(DownloadError, match=GLOVE):
        load_vectors(GLOVE, ["ferry"], 0)
    assert not list((tmp_path / "cache" / "downloads").iterdir())
    server.cuts_off = False
    assert load_vectors(GLOVE, ["ferry"], 0).words == ["", "ferry"]
    server.stop()
    assert load_vectors(GLOVE, ["ferry"], 1).words == ["", "the", "ferry"]


def test_an_error_page_is_not_kept_as_glove(server, tmp_path):
    server.files["glove.zip"] = b"<html>Sign in</html>"
    with pytest.raises(DownloadError, match="not a zip file"):
        load_vectors(GLOVE, [], 0)
    assert not list((tmp_path / "cache" / "downloads").iterdir())


def test_the_papers_defaults_are_prepared_and_described(server, rcqa):
    result = rcqa("prepare", "--config=rnet")
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert {"questions 6 64", "unanswerable 1 24", "Training on 6 examples from 6 questions. Dropped: none."} <= set(
        lines
    )


def test_offline_the_bare_command_prints_the_two_that_work(server, rcqa, tmp_path):
    server.stop()
    result = rcqa("train", "--config=friends:char", f"--workdir={tmp_path / 'run'}")
    assert result.status == 2
    assert "rcqa train --config=friends:char,sample\n" in result.err
    assert (
        "--config.data.train=train-v2.0.json --config.data.eval=dev-v2.0.json --config.data.vectors=builtin"
        in result.err
    )
    assert not (tmp_path / "run" / "run.json").exists()
