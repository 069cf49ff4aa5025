"""The on-disk cache of program binaries. Any cache error only causes a rebuild."""

import contextlib
import hashlib
import logging
import os
import tempfile
from pathlib import Path

import platformdirs

CACHE_LIMIT = 256 * 2**20
"""In bytes. The least recently used programs are evicted first."""

_DIGEST_BYTES = 32
_log = logging.getLogger("tilewright.programs")


def get_cache_directory() -> Path:
    """Return the directory of all persistent state."""
    return Path(os.environ.get("TILEWRIGHT_CACHE_DIR") or platformdirs.user_cache_dir("tilewright"))


def read_entry(identity: str) -> bytes | None:
    """Return the binary, or None. A corrupt one can crash a driver, so its digest is checked."""
    path = _get_path(identity)
    try:
        with path.open("rb") as file:
            stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    digest, binary = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return binary if _compute_digest(identity, binary) == digest else None


def write_entry(identity: str, binary: bytes) -> None:
    """Store `binary` atomically, so that other processes never read a partial file."""
    path = _get_path(identity)
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_compute_digest(identity, binary) + binary)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)
        _trim_directory(path.parent)
    except OSError as error:
        _log.info("could not store a built program: %s", error)


def _get_path(identity: str) -> Path:
    return get_cache_directory() / "programs" / hashlib.sha256(identity.encode()).hexdigest()


def _compute_digest(identity: str, binary: bytes) -> bytes:
    return hashlib.sha256(identity.encode() + binary).digest()


def _is_private(status: os.stat_result) -> bool:
    """A binary is code, so one that another user could have written is not loaded."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _trim_directory(directory: Path) -> None:
    files = []
    for path in directory.iterdir():
        with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > CACHE_LIMIT:
            path.unlink(missing_ok=True)
