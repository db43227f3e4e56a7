"""A disk cache of compiled code, in the directory that Numba would choose.

Numba's own cache misses edits to a callee in another file, confuses signatures that two processes
save concurrently, never recovers from a corrupt file, and imports the whole compiler to load.
"""

import hashlib
import pickle
import re
import sys
import zlib
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, NullCache

_PROJECT_IMPORT = re.compile(rb"^from (pyramid_\w+\.[\w.]+) import", re.MULTILINE)
_FILE_ERRORS = (OSError, RuntimeError)  # Numba raises the latter if no directory is writable


class CodeCache(NullCache):
    """One file per source version and signature of a function. zlib's checksum detects a corrupt,
    truncated or partly written file, and the function is then recompiled."""

    def __init__(self, function: Any) -> None:
        self.function = function
        _read_source(function.__module__)  # read it now: the file may change before the first call

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(*_FILE_ERRORS, zlib.error):
            stored = zlib.decompress(self._get_path(sig, target_context.codegen()).read_bytes())
            return self._serializer.rebuild(target_context, pickle.loads(stored))
        _print_compile_notice()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(*_FILE_ERRORS):
            if self._serializer.check_cachable(cres):
                stored = zlib.compress(serialize.dumps(self._serializer.reduce(cres)), 1)
                self._serializer.locator.ensure_cache_path()
                self._get_path(sig, cres.codegen).write_bytes(stored)

    @cached_property
    def _serializer(self) -> Any:
        return CompileResultCacheImpl(self.function)

    def _get_path(self, sig: Any, codegen: Any) -> Path:
        compiler = (numba.__version__, codegen.magic_tuple(), vars(numba.config)["BOUNDSCHECK"])
        version = (hash_sources(self.function.__module__), sig, compiler)
        digest = hashlib.sha256(repr(version).encode()).hexdigest()[:16]
        name = f"{self._serializer.filename_base}-{digest}.nbc"
        return Path(self._serializer.locator.get_cache_path(), name)


@cache
def hash_sources(module: str) -> str:
    """A digest of the source of `module` and of its transitive imports in the project."""
    modules = [module]
    for name in modules:  # breadth-first: the list grows during iteration
        imports = dict.fromkeys(map(bytes.decode, _PROJECT_IMPORT.findall(_read_source(name))))
        modules += [other for other in imports if other not in modules]
    return hashlib.sha256(b"".join(map(_read_source, modules))).hexdigest()


@cache
def _read_source(name: str) -> bytes:
    module: Any = sys.modules[name]
    return module.__loader__.get_data(module.__file__)  # the file may be inside a zip


@cache
def _print_compile_notice() -> None:
    print("pyramid: compiling for this machine; later runs start at once...", file=sys.stderr)
