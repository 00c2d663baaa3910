"""Lookup, download and decompression of the files of a data set."""

import gzip
import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

from sklearn.datasets import get_data_home

from .._atomic import write_atomically

DataHome = str | os.PathLike[str] | None


@dataclass(frozen=True, kw_only=True)
class Source:
    """The download locations and checksums of a data set. Subclasses add the expected shapes."""

    mirrors: tuple[str, ...]  # base URLs, tried in order
    sha256: dict[str, str]  # by file name
    timeout_seconds: float = 10.0

    def read_file[Content](self, name: str, data_home: DataHome, parse: Callable[..., Content], *args: Any) -> Content:
        """Return `parse(file_bytes, *args)`. Download the file if it is missing, and add its path to any error."""
        directory = data_home or os.environ.get("SKHW_DATA") or Path(get_data_home(), "skhw")
        path = _find_file(Path(directory, name).expanduser())
        if not path.exists():
            self.download_file(path)
        raw = path.read_bytes()
        try:
            if not raw:
                raise ValueError("it is empty")
            return parse(gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw, *args)
        except Exception as error:  # gzip, loadmat and pandas each raise several exception types for a malformed file
            raise ValueError(
                f"Cannot read {path}: {str(error).strip().rstrip('.')}. "
                "Correct the file, or delete it to have it downloaded again."
            ) from error

    def download_file(self, path: Path) -> None:
        failures = []
        for url in (mirror + path.name for mirror in self.mirrors):
            try:
                with urlopen(url, timeout=self.timeout_seconds) as response:
                    content = response.read()
                if hashlib.sha256(content).hexdigest() != self.sha256[path.name]:
                    raise OSError("its SHA256 checksum is not the expected one")
                write_atomically(path, content)
                return
            except (OSError, HTTPException) as error:
                failures.append(f"\n  {url} ({error})")
                if isinstance(error, HTTPError):  # an HTTPError is also an open response
                    error.close()
        raise OSError(
            f"{path.name} is not in {path.parent} and could not be downloaded. Put a copy in that directory, "
            f"or point data_home or SKHW_DATA at a directory that has one. Tried:{''.join(failures)}"
        )


def normalize_name(name: str) -> str:
    """Return `name` in lower case, without whitespace and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _find_file(path: Path) -> Path:
    """Return `path`, or if it is missing a file with the same normalised name, with or without the .gz suffix."""
    if path.exists():
        return path
    expected_name = normalize_name(path.name).removesuffix("gz")
    for candidate in sorted(path.parent.glob("*")):
        if normalize_name(candidate.name).removesuffix("gz") == expected_name and candidate.is_file():
            return candidate
    return path


def decode_lines(raw: bytes) -> list[str]:
    try:
        return raw.decode(json.detect_encoding(raw)).splitlines()  # detects UTF-8, -16 and -32 in any text
    except UnicodeDecodeError:
        raise ValueError("it is not text in UTF-8 or UTF-16") from None
