"""The two downloads, SQuAD through TFDS and GloVe, and what to do instead when they cannot be reached."""

import contextlib
import logging
import os
import sys
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.data.examples import Example, checked
from rcqa_jax.data.formats.records import examples_in
from rcqa_jax.errors import InputError

GLOVE = "glove.840B.300d"
GLOVE_URL = "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip"
TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


class DownloadError(InputError):
    """The command line adds the commands that work without a network."""

    def __init__(self, what: str, error: Exception) -> None:
        cause = type(error).__name__ if len(str(error)) > 200 else str(error)
        super().__init__(f"could not download {what} ({cause}). Nothing partial was kept, so it is safe to try again.")


def glove_archive() -> Path:
    """The zip file, downloaded once. RCQA_GLOVE_URL names a mirror."""
    import zipfile

    import pooch

    path = files.cache_directory("downloads") / f"{GLOVE}.zip"
    if not path.exists():
        url = os.environ.get("RCQA_GLOVE_URL", GLOVE_URL)
        log.info("Downloading %s (2 GB) to %s", url, path)
        try:
            with files.atomic(path) as scratch:
                pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS, chunk_size=2**20)(url, scratch, None)
                zipfile.ZipFile(scratch).close()  # The index of a zip file is at its end.
        except (OSError, zipfile.BadZipFile) as error:
            raise DownloadError(f"{GLOVE} from {url}", error) from None
    return path


def tfds_examples(name: str, split: str) -> list[Example]:
    """A split through `tfds.data_source`, which needs no TensorFlow. Parquet, unlike ArrayRecord, installs on macOS."""
    import requests
    import tensorflow_datasets as tfds

    builder = tfds.builder(name, data_dir=files.cache_directory("tfds"), file_format="parquet")
    if not builder.is_prepared():
        try:
            # TFDS retries for minutes, so find out first whether there is a network at all.
            requests.head(next(iter(builder.url_infos)), timeout=TIMEOUT_SECONDS).raise_for_status()
            with contextlib.redirect_stdout(sys.stderr):
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except Exception as error:  # TFDS passes on its own errors, requests' and urllib3's, with no common base.
            raise DownloadError(f"tfds:{name}", error) from None
    records = [_decoded(record) for record in builder.as_data_source(split=split)]
    records.sort(key=lambda record: (record["title"], record["context"], record["id"]))
    return checked(examples_in(records, "record"), f"tfds:{name}")


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decoded(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
