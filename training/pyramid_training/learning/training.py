"""Starting and resuming training runs, on this machine or on a Ray cluster."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from pyramid_agents.built_in import LATEST_WEIGHTS
from pyramid_agents.importing import is_import_spec
from pyramid_env.support.errors import PyramidError, format_value, require_extra
from pyramid_env.support.files import check_writable, remove_stale_staging, write_atomically
from pyramid_env.support.parallel import Executor
from pyramid_training.learning.runs import LOCK, RECORD, Callback, Run
from pyramid_training.learning.settings import Settings, read_toml

type Watcher = Callable[[Run], object]
type _Files = dict[Path, bytes]

_MUTABLE_ON_RESUME = ("minutes", "steps", "device", "threads")


def train(
    settings: Settings,
    out: str | PathLike[str],
    resume: bool = False,
    watcher: Watcher | None = None,
    callback: Callback | None = None,
) -> Run:
    """Train masked PPO into the new directory `out`, or with `resume` continue the run in it.

    Ctrl-C saves the run, then raises KeyboardInterrupt. After each rollout, `watcher` receives the
    run, and `callback` a dict of the row that goes to `metrics.csv`.
    """
    run = prepare_run(settings, Path(out), resume)
    with _lock_directory(run.folder, resume):
        return train_locally(run, watcher=watcher, callback=callback)


def train_many(
    runs: Mapping[Path, Settings],
    resume: bool = False,
    ray: str | None = None,
    watcher: Watcher | None = None,
) -> Iterator[Run]:
    """As `train`, for several directories: in sequence, or in parallel on a Ray cluster.

    With `resume`, if some of the runs exist, the others are started.
    """
    resumed = ({out for out in runs if out.exists()} or set(runs)) if resume else set()
    prepared = [prepare_run(settings, out, out in resumed) for out, settings in runs.items()]
    if ray is None:
        yield from (train(settings, out, out in resumed, watcher) for out, settings in runs.items())
        return
    with ExitStack() as locks:
        for out in runs:
            locks.enter_context(_lock_directory(out, out in resumed))
        items = ((run, _read_files(run.folder)) for run in prepared)
        cores = max(run.settings.threads for run in prepared)
        gpus = get_gpu_requirement([run.settings for run in prepared])
        results = Executor(ray=ray).map_processes(_train_remotely, items, cores, gpus)
        for run, files in zip(prepared, results, strict=True):
            _write_files(files, run.folder)
            yield Run.open(run.folder)


def get_gpu_requirement(all_settings: Sequence[Settings]) -> Any:
    """`gpus_each` for `Executor.map_processes`."""
    devices = {settings.device for settings in all_settings}
    return 1 if "cuda" in devices else "auto" if "auto" in devices else 0


def plan_runs(
    out: Path,
    configs: Sequence[Path],
    seeds: Sequence[int],
    changes: Mapping[str, Any],
    resume: bool,
    trust: bool = False,
) -> dict[Path, Settings]:
    """A run for each settings file and seed: in `out` if there is one, else in subdirectories.

    `changes` override the files, which override the defaults or a resumed run's own settings.
    Without `trust`, a user's network is imported only if the files or the `changes` name it.
    """
    plans: dict[Path, Settings] = {}
    unspecified: list[Any] = [None]
    for config, seed in product(configs or unspecified, seeds or unspecified):
        words = [config.stem] if config and len(configs) > 1 else []
        directory = out / "-".join(words + [f"seed-{seed}"] * (len(seeds) > 1))
        if directory in plans:
            raise PyramidError(f"two runs would share {directory}: use other seeds or file names")
        settings = (
            Run.open(directory).settings if resume and _is_occupied(directory) else Settings()
        )
        overrides = (read_toml(config) if config else {}) | ({} if seed is None else {"seed": seed})
        if {"minutes", "steps"} & set(changes):
            overrides |= {"minutes": None, "steps": None}
        overrides |= changes
        if is_import_spec(settings.network) and not trust and "network" not in overrides:
            raise PyramidError(
                f"{directory} names the network {settings.network}, and importing that runs its "
                "code. If you trust its author, add --trust"
            )
        plans[directory] = settings.changed(overrides)
    return plans


def prepare_run(settings: Settings, out: Path, resume: bool) -> Run:
    """The run to train, once `out` has been validated. It writes nothing."""
    if not isinstance(settings, Settings):
        raise PyramidError(
            f"settings must be like Settings(minutes=2), not {format_value(settings)}"
        )
    if not resume or (out.exists() and not _is_occupied(out)):
        _require_unoccupied(out)
        paths = [out / LOCK, out, *out.absolute().parents]
        check_writable(next(path for path in paths if path.parent.exists()))
        if settings.start_from:
            with require_extra("train"):
                from pyramid_training.learning.start_weights import read_start_weights

            settings = _adopt_architecture(settings, read_start_weights(settings).config)
        return Run(out, settings)
    run = Run.open(out)
    settings = _adopt_architecture(settings, run.settings) if settings.start_from else settings
    mutable = {name: getattr(settings, name) for name in _MUTABLE_ON_RESUME}
    saved, with_device_defaults = replace(run.settings, **mutable), run.settings.changed(mutable)
    for name, value in vars(settings).items():
        if value not in (getattr(saved, name), getattr(with_device_defaults, name)):
            requested, stored = (format_value(each.as_dict()[name]) for each in (settings, saved))
            raise PyramidError(
                f"cannot resume {out}: {name}={requested} differs from the saved {stored}"
            )
    return replace(run, settings=saved)


def train_locally(run: Run, **options: Any) -> Run:
    with require_extra("train"):
        import tensorboard  # noqa: F401 (torch's own error does not say what to install)

        from pyramid_training.learning.memory import annotate_memory_errors
        from pyramid_training.learning.trainer import train_run

    with annotate_memory_errors(run.settings):
        return train_run(run, **options)


def _adopt_architecture(settings: Settings, source: Any) -> Settings:
    """Settings that leave the network at its defaults take the built-in one of `source`."""
    defaults = Settings(network=settings.network)
    has_default_size = (settings.width, settings.depth) == (defaults.width, defaults.depth)
    network = "both" if (source.network, settings.network) == ("cards", "both") else source.network
    has_same_network = settings.network in (Settings.network, network)
    if is_import_spec(source.network) or not (has_default_size and has_same_network):
        return settings
    changes = {"network": network, "width": source.width, "depth": source.depth}
    return settings.changed({name: value for name, value in changes.items() if value})


def _is_occupied(directory: Path) -> bool:
    """Whether `directory` exists, as more than what a kill during the first save leaves."""
    if not (directory / LOCK).is_file():
        return directory.exists()
    patterns = LOCK, LATEST_WEIGHTS, ".writing-*"
    return not all(any(fnmatch(p.name, each) for each in patterns) for p in directory.iterdir())


def _require_unoccupied(out: Path) -> None:
    if _is_occupied(out):
        raise PyramidError(f"{out} exists: choose another directory, or continue it with --resume")


@contextmanager
def _lock_directory(directory: Path, resume: bool) -> Iterator[None]:
    """Exclude other trainers. The operating system releases the lock if this process dies."""
    with require_extra("train"):
        from filelock import FileLock, Timeout

    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK).acquire(timeout=0)
    except Timeout:
        raise PyramidError(
            f"another process is training {directory}: let it finish, or end it if it is paused"
        ) from None
    try:
        with lock:
            if not resume:  # another trainer may have used it since `prepare_run`
                _require_unoccupied(directory)
            yield
    finally:
        if all(path.name == LOCK for path in directory.iterdir()):  # the run never began
            shutil.rmtree(directory)


# A cluster's workers may share no disk with this machine, so a run's files travel with the task.


def _train_remotely(item: tuple[Run, _Files]) -> _Files:
    with tempfile.TemporaryDirectory() as name:
        _write_files(item[1], directory := Path(name))
        train_locally(replace(item[0], folder=directory))
        return _read_files(directory)


def _read_files(directory: Path) -> _Files:
    remove_stale_staging(directory)
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != LOCK)
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def _write_files(files: _Files, directory: Path) -> None:
    # A directory can be resumed once it has the latest weights and the record, in that order.
    order = {LATEST_WEIGHTS: 0, RECORD: 1}
    for name in sorted(files, key=lambda name: order.get(name.name, 2)):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(files[name])
