"""Importing what a user names as `module:name` or `path/file.py:name`."""

import hashlib
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import cache_from_source, find_spec, module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from pyramid_agents.code_digest import hash_reachable_code, is_user_module
from pyramid_env.support.errors import PyramidError

_user_directories: set[Path] = set()
_imported_sources: dict[ModuleType, bytes | None] = {}  # each module's file, as it was imported


def import_object(spec: str) -> Any:
    """The object that `spec` names. The current directory is searched first.

    If a file that an earlier call imported has changed since, the module is imported again.
    """
    source, _, name = spec.rpartition(":")
    if not is_import_spec(spec):
        raise PyramidError(f"{spec[:200]!r} must be module:name, or path/file.py:name")
    file = Path(source if source.endswith(".py") else f"{source}.py").resolve()
    is_file = source.endswith(".py") or file.is_file()
    directory = file.parent if is_file else Path.cwd().resolve()
    _unload_edited_modules()
    _unload_shadowed_modules(directory)
    sys.path.insert(0, str(directory))
    try:
        with _track_imports() as existing_modules:
            module = _import_file(file) if is_file else import_module(source)
            existing_modules.discard(module)
        return attrgetter(name)(module)
    except Exception as error:
        locations = "" if is_file else f" from {directory} or the installed packages"
        raise PyramidError(
            f"can't import {spec}{locations}: {type(error).__name__}: {error}"
        ) from error
    finally:
        # At the end of the path, it serves the user's later imports and shadows no library.
        sys.path.remove(str(directory))
        if str(directory) not in sys.path:
            sys.path.append(str(directory))


def compute_code_digest(target: Any, imported_only: bool = False) -> str:
    """The SHA-256, in hex, of the code and constants that `target` reaches in the user's modules.

    A variable that this code modifies is state, and its value is left out. So is the value of a
    global that a file computes with a call, such as `time.time()`: its statement counts instead.

    Args:
        imported_only: leave out what a script or notebook defines. A worker process receives that
            by value, without its source, so only this digest is equal there.

    Raises:
        PyramidError: if a reached function was edited in its file after it was imported.
    """
    with _track_imports():  # it imports the modules that functions import in their bodies
        return hash_reachable_code(target, imported_only)


def is_import_spec(spec: str) -> bool:
    """Whether `spec` has the syntax that `import_object` takes."""
    source, _, name = spec.rpartition(":")
    return bool(source) and all(part.isidentifier() for part in name.split("."))


def list_user_modules() -> list[ModuleType]:
    """The imported modules that come from the user's own files, other than `__main__`."""
    return [
        module
        for module in list(sys.modules.values())
        if type(module) is ModuleType and module is not sys.modules["__main__"]
        if vars(module).get("__file__") and is_user_module(vars(module))
    ]


def _import_file(file: Path) -> ModuleType:
    """Import `file` under its own name if `import` would find it, else under a hash of its path."""
    # On a cluster's workers, the plain name would mean the current directory's file.
    is_shadowed = file.parent != Path.cwd().resolve() and Path(file.name).exists()
    if file.stem.isidentifier() and file.stem != "__main__" and not is_shadowed:
        spec = find_spec(file.stem)
        if spec and spec.origin and Path(spec.origin).resolve() == file:
            return import_module(file.stem)
    name = f"user_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            _delete_bytecode(module)
            raise
    return sys.modules[name]


def _read_module_file(module: ModuleType) -> bytes | None:
    with suppress(OSError):
        return Path(str(module.__file__)).read_bytes()
    return None


@contextmanager
def _track_imports() -> Iterator[set[ModuleType]]:
    """On exit, record the source of each user module that is not in the yielded set."""
    existing_modules = set(list_user_modules())
    try:
        yield existing_modules
    finally:
        for module in set(list_user_modules()) - existing_modules:
            _imported_sources.setdefault(module, _read_module_file(module))
            # A .pyc is validated by size and whole seconds, so it could hide an edit made now.
            with suppress(OSError):
                if time.time() - Path(str(module.__file__)).stat().st_mtime < 2:
                    _delete_bytecode(module)


def _delete_bytecode(module: ModuleType) -> None:
    with suppress(OSError):
        Path(cache_from_source(str(module.__file__))).unlink()


def _unload_edited_modules() -> None:
    """After an edit to one module, unload all: the others may hold its old functions."""
    edited = [m for m, source in _imported_sources.items() if _read_module_file(m) != source]
    for module in edited:
        _delete_bytecode(module)
    if edited:
        for module in _imported_sources:
            if sys.modules.get(module.__name__) is module:
                del sys.modules[module.__name__]
                parent, _, child = module.__name__.rpartition(".")
                with suppress(KeyError):  # else `from parent import child` would return it
                    del vars(sys.modules[parent])[child]
        _imported_sources.clear()


def _unload_shadowed_modules(directory: Path) -> None:
    """Unload the modules from other user directories that `directory` has its own version of.

    Otherwise `v2/agent.py` would get the `helpers.py` that `v1/agent.py` imported.
    """
    invalidate_caches()
    other_directories = _user_directories - {directory}
    _user_directories.add(directory)
    shadowed = {
        name
        for name, module in list(sys.modules.items())
        if other_directories and "." not in name
        if not other_directories.isdisjoint(_get_parent_directories(module))
        if PathFinder.find_spec(name, [str(directory)])
    }
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
        del sys.modules[name]


def _get_parent_directories(module: ModuleType) -> list[Path]:
    """The directories that contain a top-level module or package."""
    spec = getattr(module, "__spec__", None)
    paths = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return [Path(path).resolve().parent for path in paths if path]
