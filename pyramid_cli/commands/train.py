"""`pyramid train`"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from pyramid_cli.options import json_option, ray_option
from pyramid_cli.setting_options import add_setting_options
from pyramid_training.learning.runs import Run
from pyramid_training.learning.training import plan_runs, train_many


@click.command()
@click.option("--out", type=Path, required=True, metavar="DIR", help="The run's new directory.")
@click.option("--resume", is_flag=True, help="Continue the run in DIR.")
@click.option(
    "--config",
    "configs",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Settings in TOML, which flags override. Repeat it for a run each, inside DIR.",
)
@click.option(
    "--seed",
    "seeds",
    type=int,
    multiple=True,
    help="The run's seed. Repeat it for a run each, inside DIR.  [default: 0]",
)
@add_setting_options("seed")
@click.option("--trust", is_flag=True, help="Let a resumed run import the network that it names.")
@ray_option
@json_option
def train(
    out: Path,
    resume: bool,
    configs: list[Path],
    seeds: list[int],
    trust: bool,
    ray: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Train a masked PPO agent. Ctrl-C saves it, and --resume continues."""
    changes = {name: value for name, value in flags.items() if value is not None}
    plans = plan_runs(out, configs, seeds, changes, resume, trust)
    threading.excepthook = _report_thread_error
    with _show_progress() as watcher:
        for run in train_many(plans, resume, ray, watcher):
            summary = {"steps": run.steps, "seconds": round(run.seconds, 1), "run": str(run.folder)}
            click.echo(json.dumps(summary) if as_json else f"{run.folder}: {_format_status(run)}")


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    """On a full disk, TensorBoard's thread dies with the error that the main one reports too."""
    if not issubclass(failure.exc_type, OSError):
        threading.__excepthook__(failure)


def _format_status(run: Run) -> str:
    status = f"{run.steps:,} steps in {run.seconds:.0f} s"
    if shares := [point["share_of_bound"] for point in run.points]:
        status += f", best {max(shares):.1%} of the bound on validation deals"
    return status


@contextmanager
def _show_progress() -> Iterator[Callable[[Run], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True)
    columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
    is_disabled = not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, disable=is_disabled, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda run: bar.update(task, completed=run.progress, description=_format_status(run))
