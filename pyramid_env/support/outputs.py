"""Outputs at a path that the user chose. Each replaces only an earlier output of its own kind."""

import lzma
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyramid_env.support.errors import PyramidError
from pyramid_env.support.files import check_writable, find_stream_descriptor, write_atomically

_HEADER_BYTES = 4096
_REPORT = rb"<!doctype html>.*default-src 'none'.*<title>Pyramid Solitaire: "
# How each kind of output starts, in every release. An xz stream is decompressed first.
_SIGNATURES = {
    "results file": rb'\{"format":\d+,"rules":"',
    "evaluation CSV": rb'"agent","seed","winnable","won","cleared",',
    "evaluation report": _REPORT + rb"(?!the suite)",
    "suite report": _REPORT + rb"the suite",
    "suite CSV": rb'"entry","track","official","seeds","task_count",',
    "LaTeX table": rb"% Written by pyramid suite score\.",
    # 640 x 512 with a 256-colour palette and an endless loop, in which colour 255 is transparent.
    "replay GIF": rb"GIF89a\x80\x02\x00\x02\x87\0\0.{768}!\xff\x0bNETSCAPE2\.0\x03\x01\0\0\0"
    rb"!\xf9\x04\x05..\xff\0",
}
_MANIFESTS = {"run.json": "run", "entry.json": "suite entry"}


def check_output(path: str | os.PathLike[str], kind: str) -> Path:
    """Return `path` resolved, or raise if writing an output of `kind` there would lose a file."""
    target = check_writable(path)
    if find_stream_descriptor(path) is not None or not target.exists():
        return target
    for directory in target.parents:
        for name, owner in _MANIFESTS.items():
            if b'"format":' in _read_header(directory / name):
                raise PyramidError(
                    f"cannot replace {path}: it is inside the {owner} {directory}. "
                    "Choose another path"
                )
    if target.stat().st_size and not re.match(_SIGNATURES[kind], _read_header(target), re.DOTALL):
        raise PyramidError(
            f"cannot replace {path}: it is not a pyramid-env {kind}. "
            "Choose another path, or delete the file first"
        )
    return target


@contextmanager
def write_output(path: str | os.PathLike[str], kind: str) -> Iterator[Path]:
    """`write_atomically`, for a `path` that passes `check_output` before and after the block."""
    check_output(path, kind)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        check_output(path, kind)


def _read_header(path: Path) -> bytes:
    """Return the first bytes of a regular file, decompressed if it is xz, or b"" if unreadable."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        if header.startswith(b"\xfd7zXZ\0"):
            header = lzma.LZMADecompressor().decompress(header, _HEADER_BYTES)
            return header if header.startswith(b"{") else b""  # only results are compressed
    except OSError, lzma.LZMAError:
        return b""
    return header
