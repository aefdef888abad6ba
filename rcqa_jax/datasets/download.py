"""SQuAD through TFDS."""

import contextlib
import sys
from typing import Any

from rcqa_jax import files
from rcqa_jax.datasets.checking import checked
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.formats.records import examples_in
from rcqa_jax.errors import DownloadError

TIMEOUT_SECONDS = 10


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
