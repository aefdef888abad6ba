"""The download of GloVe's vectors."""

import logging
import os
import zipfile
from pathlib import Path

from rcqa_jax import files
from rcqa_jax.errors import DownloadError

GLOVE = "glove.840B.300d"
GLOVE_URL = "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip"
TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


def glove_archive() -> Path:
    """The zip file, downloaded once. RCQA_GLOVE_URL names a mirror."""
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
