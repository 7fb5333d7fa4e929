"""Scoring files of the PGS Catalog are downloaded once, into a cache."""

import hashlib
import http.client
import os
import re
import shutil
import urllib.error
import urllib.request
from pathlib import Path

from platformdirs import user_cache_path
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic, write_text

CATALOG_URL = "https://ftp.ebi.ac.uk/pub/databases/spot/pgs"
URL_VARIABLE = "PRSBOOK_CATALOG_URL"
CACHE_VARIABLE = "PRSBOOK_CACHE"
_HARMONISED_BUILDS = ("GRCh37", "GRCh38")
_TIMEOUT_SECONDS = 30
_ATTEMPTS = 4
_FIRST_PAUSE_SECONDS = 1.0  # Each further pause is twice as long.
_FAILURES = (OSError, http.client.HTTPException, ValueError)


def is_catalog_id(text: str) -> bool:
    return re.fullmatch(r"PGS[0-9]{6}", text) is not None


def download_score(pgs_id: str, build: str | None) -> Path:
    """Fetch the file harmonised to `build`, or else the authors' own. A cached copy needs no network."""
    if not is_catalog_id(pgs_id):
        raise InputError(f"{pgs_id!r} is not a PGS Catalog ID, which is PGS and six digits, such as PGS000018")
    remote = f"Harmonized/{pgs_id}_hmPOS_{build}.txt.gz" if build in _HARMONISED_BUILDS else f"{pgs_id}.txt.gz"
    url = f"{os.environ.get(URL_VARIABLE, CATALOG_URL).rstrip('/')}/scores/{pgs_id}/ScoringFiles/{remote}"
    file = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("prsbook"), "catalog", Path(remote).name)
    checksum = file.with_name(f"{file.name}.md5")
    if file.exists() and checksum.exists() and checksum.read_bytes() == _md5(file).encode():
        return file
    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        wait=wait_exponential(_FIRST_PAUSE_SECONDS),
        stop=stop_after_attempt(_ATTEMPTS),
        reraise=True,
    )
    try:
        write_text(checksum, retrying(_verified_download, url, file))
    except _FAILURES as error:
        absent = isinstance(error, urllib.error.HTTPError) and error.code == 404
        problem = "the Catalog has no such file; check the ID" if absent else str(error)
        raise InputError(
            f"{pgs_id}: {url} could not be downloaded ({problem}). Offline, name a downloaded file in `weights`"
        ) from None
    return file


def _may_pass(error: BaseException) -> bool:
    """Tell whether another attempt could succeed: not if the server has refused the request itself."""
    if isinstance(error, urllib.error.HTTPError):
        return error.code >= 500 or error.code in (408, 429)
    return isinstance(error, _FAILURES)


def _verified_download(url: str, file: Path) -> str:
    with urllib.request.urlopen(f"{url}.md5", timeout=_TIMEOUT_SECONDS) as response:
        expected = response.read(32).decode("ascii").lower()
    with atomic(file) as partial:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, partial.open("wb") as output:
            shutil.copyfileobj(response, output)
        if _md5(partial) != expected:
            raise ValueError("its MD5 checksum differs from the published one")
    return expected


def _md5(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
