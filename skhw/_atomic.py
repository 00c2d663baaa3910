"""Atomic writes, for files that other processes may read or write concurrently."""

from pathlib import Path
from uuid import uuid4


def write_atomically(path: Path, content: bytes) -> None:
    """Write a temporary file and rename it to `path`. Unlike with `tempfile`, its permissions follow the umask."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid4().hex}.part")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
