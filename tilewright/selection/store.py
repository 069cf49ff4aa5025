"""The tuning store: an SQLite database, so that concurrent or killed writers cannot corrupt it."""

import contextlib
import logging
import os
import sqlite3
import stat
import time
import urllib.parse
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from algorithms.problems import BaseProblem
from algorithms.runtime.binary_cache import get_cache_directory
from algorithms.runtime.execution import clear_plan_caches
from tilewright.selection.entries import Entry
from tilewright.selection.exchange import FORMAT_VERSION, read_export, serialize_entries

_FILE_NAME = f"tuning-v{FORMAT_VERSION}.sqlite3"
_TABLE_DEFINITION = """results (
    device TEXT, driver TEXT, problem TEXT, kernel TEXT, source TEXT,
    seconds REAL, budget REAL, date TEXT,
    PRIMARY KEY (problem, device, driver)
)"""
_COLUMNS = "device, driver, problem, kernel, source, seconds, budget, date"
_SELECT = f"SELECT {_COLUMNS} FROM results"
_SELECT_ALL = f"{_SELECT} ORDER BY device, driver, problem"
_INSERT = f"INSERT OR REPLACE INTO results ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_MAX_PAGE_BYTES = 65536
# Seconds to wait for a lock. Kernel selection delays a user's call, so it gives up sooner.
_LOCK_TIMEOUT, _SELECTION_LOCK_TIMEOUT = 60, 1

_log = logging.getLogger("tilewright.tuning")
_unsaved_entries: dict[tuple[Path, str], list[Entry]] = {}
_unrenamable_paths: set[Path] = set()


class StoreError(OSError):
    """The store cannot be read or written."""


class CorruptStoreError(StoreError):
    """The store was corrupt, and has been renamed if its directory is writable."""


class StoreWarning(UserWarning):
    """The store was corrupt, or a result could not be saved."""


class Store:
    """The store at `path`, or the one that the array functions read. Only writes create it."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path).absolute() if path else get_cache_directory() / _FILE_NAME

    def entries(self) -> list[Entry]:
        try:
            return self._read_entries(_SELECT_ALL)
        except CorruptStoreError:
            return []

    def find_entries(
        self, problem: BaseProblem, on_error: Callable[[str], object] = _log.info
    ) -> list[Entry]:
        """The entries of all devices for `problem`. A failure is only reported to `on_error`."""
        key = problem.store_key
        entries = list(_unsaved_entries.get((self.path, key), ()))
        try:
            query = f"{_SELECT} WHERE problem = ?"
            entries += self._read_entries(query, [key], _SELECTION_LOCK_TIMEOUT)
        except Exception as error:  # No failure of the store may break a call.
            on_error(f"the tuning store was ignored: {error}")
        return entries

    def add(self, entries: Iterable[Entry]) -> None:
        """Adds `entries` atomically, replacing those with the same device, driver and problem."""
        entries = list(entries)
        self._execute_write(_INSERT, list(map(attrs.astuple, entries)))
        for entry in entries:
            _unsaved_entries.pop((self.path, entry.problem), None)

    def add_or_warn(self, entry: Entry) -> None:
        """Like `add`, but on failure warns and keeps `entry` in memory for this process."""
        try:
            self.add([entry])
        except Exception as error:
            _unsaved_entries.setdefault((self.path, entry.problem), []).insert(0, entry)
            clear_plan_caches()
            _emit_warning(f"{error}; the result is kept in memory until this process ends")

    def clear(self) -> int:
        """Removes every entry, and returns their count."""
        for key in [key for key in _unsaved_entries if key[0] == self.path]:
            del _unsaved_entries[key]
        clear_plan_caches()
        return self._execute_write("DELETE FROM results", [()]) if self._has_file() else 0

    def export_to(self, path: str | os.PathLike[str]) -> int:
        """Writes the entries as JSON, and returns their count."""
        path = Path(path)
        if path.resolve() == self.path.resolve():
            raise ValueError(f"{path} is the store itself; export to another file")
        # A corrupt store raises here, so that an empty export does not overwrite a backup.
        entries = self._read_entries(_SELECT_ALL)
        path.write_text(serialize_entries(entries), encoding="utf-8")
        return len(entries)

    def import_from(self, path: str | os.PathLike[str]) -> int:
        """Adds the entries of an export, and returns their count."""
        entries = read_export(Path(path))
        self.add(entries)
        return len(entries)

    def _has_file(self) -> bool:
        """Unlike `Path.exists`, raises if the directory is unreadable."""
        try:
            self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def _read_entries(
        self, query: str, parameters: Sequence[str] = (), timeout: float = _LOCK_TIMEOUT
    ) -> list[Entry]:
        if not self._has_file():
            return []
        with self._connect(timeout, is_write=False) as database:
            has_schema = self._check_schema(database)
            rows = database.execute(query, parameters).fetchall() if has_schema else []
        entries = []
        for row in rows:
            with contextlib.suppress(ValueError):  # SQLite does not enforce column types.
                entries.append(Entry(*row))
        return entries

    def _execute_write(self, statement: str, rows: Sequence[Sequence[Any]]) -> int:
        with contextlib.suppress(CorruptStoreError):
            return self._run_transaction(statement, rows)
        return self._run_transaction(statement, rows)  # In a new file.

    def _run_transaction(self, statement: str, rows: Sequence[Sequence[Any]]) -> int:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing a descriptor of an existing file would release this process's locks on it.
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise StoreError(f"cannot create the tuning store {self.path}: {error}") from error
        with self._connect(_LOCK_TIMEOUT, is_write=True) as database:
            database.execute("BEGIN IMMEDIATE")
            if not self._check_schema(database):
                database.execute(f"CREATE TABLE {_TABLE_DEFINITION}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            row_count = database.executemany(statement, rows).rowcount
            database.execute("COMMIT")
        clear_plan_caches()
        return row_count

    @contextlib.contextmanager
    def _connect(self, timeout: float, is_write: bool) -> Iterator[sqlite3.Connection]:
        """Converts SQLite's errors to StoreError, and renames a corrupt store."""
        file_status = self.path.stat()
        if not stat.S_ISREG(file_status.st_mode):
            raise StoreError(f"{self.path} is not a tuning store: expected a regular file")
        # Separators are quoted too: SQLite would reject the host of a UNC path as a URI authority.
        uri = f"file:{urllib.parse.quote(os.fsencode(self.path), safe='')}?mode=rw"
        try:
            connection = sqlite3.connect(uri, timeout=timeout, isolation_level=None, uri=True)
            with contextlib.closing(connection) as database:
                database.text_factory = lambda data: data.decode(errors="replace")
                yield database
        except sqlite3.Error as error:
            if not self._is_corrupt_store(error, is_write):
                raise StoreError(f"cannot use {self.path} as a tuning store: {error}") from error
            message = f"the tuning store {self.path} is corrupt ({error})"
            self._rename_corrupt_file(file_status, message)
            raise CorruptStoreError(message) from error

    def _check_schema(self, database: sqlite3.Connection) -> bool:
        """False for an empty database. Raises StoreError for a foreign one or another format."""
        # One statement, so that another process cannot create the table between two reads.
        version, object_count, columns = database.execute(
            """SELECT user_version, (SELECT count(*) FROM sqlite_master), (
                SELECT group_concat(field.name, ', ')
                FROM sqlite_master AS object, pragma_table_info('results') AS field
                WHERE object.name = 'results' AND object.type = 'table'
            ) FROM pragma_user_version"""
        ).fetchone()
        if version not in (0, FORMAT_VERSION):
            raise StoreError(f"{self.path} has format {version}, expected {FORMAT_VERSION}")
        if object_count and (version, columns) != (FORMAT_VERSION, _COLUMNS):
            raise StoreError(f"{self.path} is an SQLite database, but not a tuning store")
        return bool(object_count)

    def _is_corrupt_store(self, error: sqlite3.Error, is_write: bool) -> bool:
        """Whether `error` shows corruption, in a file that belongs to tilewright."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return False
        # Otherwise a default store whose first page is destroyed would block every later write.
        if is_write and self.path == Store().path:
            return True
        try:
            with self.path.open("rb") as file:
                first_page = file.read(_MAX_PAGE_BYTES)
        except FileNotFoundError:  # Another process has renamed it.
            return True
        return code == sqlite3.SQLITE_CORRUPT and _TABLE_DEFINITION.encode() in first_page

    def _rename_corrupt_file(self, file_status: os.stat_result, message: str) -> None:
        backup_path = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
        try:
            # Another process may have replaced the file with a new store.
            if os.path.samestat(file_status, self.path.stat()):
                self.path.rename(backup_path)
                _emit_warning(f"{message}; it was renamed to {backup_path}")
        except FileNotFoundError:
            pass
        except OSError as error:
            if self.path not in _unrenamable_paths:
                _unrenamable_paths.add(self.path)
                _emit_warning(f"{message}; it cannot be renamed ({error.strerror}), and is ignored")


def _emit_warning(message: str) -> None:
    """Logs `message` instead if warnings are errors, which would discard the caller's result."""
    try:
        warnings.warn(message, StoreWarning, stacklevel=3)
    except StoreWarning:
        _log.warning("%s", message)
