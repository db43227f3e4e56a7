"""Atomic writes, through staging directories that the next write removes after a kill."""

import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyramid_env.support.errors import PyramidError

_LOCK_PATTERN = f".writing-{'[0-9a-f]' * 16}.lock"


class WriteError(OSError):
    """An `OSError` whose `filename` is the path that the user asked to write."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"


@contextmanager
def annotate_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Raise an `OSError` of the block, such as a full disk, as a `WriteError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has exited, which commands do not report
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def find_stream_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return this process's open descriptor for `path`, such as 1 for /dev/stdout, or None."""
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", os.path.abspath(path))
    for descriptor in [int(match[1])] if match else [1, 2]:
        with suppress(OSError, OverflowError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Return `path` with symlinks resolved, or raise if `write_atomically` could not write it."""
    if find_stream_descriptor(path) is not None:
        return Path(path)
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise PyramidError(f"cannot write {path}: there is no directory {target.parent}")
    if target.exists() and not target.is_file():
        kind = "a directory" if target.is_dir() else "not a regular file"
        raise PyramidError(f"cannot write {path}: it is {kind}")
    for part in (target.parent, target):
        if part.exists() and not os.access(part, os.W_OK):
            raise PyramidError(f"cannot write {path}: {part} is read-only")
    return target


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block succeeds.

    After an error or a kill, the previous file is intact. An open stream is appended to.
    """
    target, descriptor = check_writable(path), find_stream_descriptor(path)
    parent = target.parent if descriptor is None else Path(tempfile.gettempdir())
    with create_staging_directory(parent, path) as directory, annotate_write_errors(path):
        temporary_path = directory / Path(path).name
        yield temporary_path
        if descriptor is None:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        else:
            sys.stdout.flush()
            with temporary_path.open("rb") as file, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(file, stream)


@contextmanager
def create_staging_directory(parent: Path, target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary directory in `parent` for writing `target`, and remove stale ones.

    Its owner locks a sibling file before creating it, and deletes that file last. The operating
    system releases the lock when the owner dies, so an unlocked file marks a stale directory.
    """
    remove_stale_staging(parent)
    with ExitStack() as stack:
        with annotate_write_errors(target):
            while True:  # repeats only if another process took the new file for a stale one
                lock_path = parent / f".writing-{secrets.token_hex(8)}.lock"
                lock_file = stack.enter_context(lock_path.open("xb"))
                stack.callback(_remove_staging, lock_path, lock_file)
                if _try_lock(lock_file) is not False and lock_path.exists():
                    break
            # Windows would pass the permissions of a private directory on to the output.
            lock_path.with_suffix("").mkdir(0o777 if sys.platform == "win32" else 0o700)
        yield lock_path.with_suffix("")


def remove_stale_staging(parent: Path) -> None:
    """Delete the staging directories in `parent` whose owners have died."""
    for lock_path in parent.glob(_LOCK_PATTERN):
        with suppress(OSError), lock_path.open("rb+") as lock_file:
            if _try_lock(lock_file):
                _remove_staging(lock_path, lock_file)


def _try_lock(file: BinaryIO) -> bool | None:
    """Return whether an exclusive lock was acquired, or None on a file system without locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError | PermissionError) else None
    return True


def _remove_staging(lock_path: Path, lock_file: BinaryIO) -> None:
    shutil.rmtree(lock_path.with_suffix(""), ignore_errors=True)
    if sys.platform == "win32":
        lock_file.close()  # Windows cannot delete a file that any process has open
    with suppress(OSError):
        lock_path.unlink()
