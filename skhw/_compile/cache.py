"""A disk cache of compiled kernels, so that only the first process compiles.

numba's own cache does not detect a change to a subroutine in another file, lets two processes overwrite each other's
entries, raises if an entry is corrupt or the disk is full, and ignores a read-only directory. Here each entry is one
file that includes a hash of the package's entire source, and any error is a cache miss.

numba has no public API for this. The implementation depends on a dispatcher's `_cache` attribute, the two methods that
the dispatcher calls on it, and the serialised form of a `CompileResult`.
"""

import gzip
import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from .._atomic import write_atomically

PACKAGE_DIRECTORY = Path(__file__).parents[1]
NUMBA_CONFIG: Any = numba.config


def _compute_digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _compute_source_hash() -> bytes:
    """Hash the package's source and the compiler versions. The result is empty without source, as in a frozen app."""
    source_paths = [path for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")) if path.is_file()]
    if not source_paths:
        return b""
    file_hashes = [hashlib.sha256(path.read_bytes()).digest() for path in source_paths]
    return _compute_digest(file_hashes, numba.__version__, llvmlite.__version__, np.__version__).encode()


# Computed at import, because an upgrade may replace the files while the process is running.
SOURCE_HASH = _compute_source_hash()
unsaved_kernels: list[str] = []  # kernels that the next process will have to compile again


def list_cache_directories() -> list[Path]:
    """Return the cache directories. All are read, and new entries go to the first one that is writable."""
    installation_id = _compute_digest(str(PACKAGE_DIRECTORY))
    if NUMBA_CONFIG.CACHE_DIR:
        return [Path(NUMBA_CONFIG.CACHE_DIR, "skhw", installation_id)]
    return [PACKAGE_DIRECTORY / "__pycache__", user_cache_path("skhw", appauthor=False) / installation_id]


class Cache(NullCache):
    def __init__(self, kernel_name: str) -> None:
        self.kernel_name = kernel_name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        for path in self._get_entry_paths(sig, target_context.codegen()):
            with suppress(Exception):
                content = gzip.decompress(path.read_bytes())  # verifies the gzip checksum
                source_hash, _, code = content.partition(b"\n")
                if source_hash == SOURCE_HASH:
                    return CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for path in self._get_entry_paths(sig, cres.codegen):
            with suppress(Exception):
                content = SOURCE_HASH + b"\n" + dumps(cres._reduce())
                write_atomically(path, gzip.compress(content, compresslevel=1))
                return
        unsaved_kernels.append(self.kernel_name)

    def _get_entry_paths(self, sig: Any, codegen: Any) -> list[Path]:
        """The file name omits the source hash, so that a new release overwrites the previous release's files."""
        if not SOURCE_HASH:
            return []
        target = (sys.version, codegen.magic_tuple(), NUMBA_CONFIG.BOUNDSCHECK, NUMBA_CONFIG.OPT)
        file_name = f"{self.kernel_name}-{_compute_digest(str(sig), target)}.kernel"
        return [directory / file_name for directory in list_cache_directories()]
