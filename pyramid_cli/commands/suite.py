"""`pyramid suite`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from pyramid_cli import options
from pyramid_cli.setting_options import add_setting_options, parse_number
from pyramid_cli.suite_results import compare_entries, print_entries, score_entries
from pyramid_env import TASKS
from pyramid_training.learning.learner import SET_BY_SUITE
from pyramid_training.learning.settings import read_toml
from pyramid_training.suite import GAMES, run_suite
from pyramid_training.suite.plan import TRACKS


@click.group()
def suite() -> None:
    """Enter the benchmark: eight tasks, one budget, one score."""


@suite.command()
@click.option("--out", type=Path, required=True, metavar="DIR", help="The entry's directory.")
@click.option(
    "--learner", metavar="MODULE:NAME", help="A function of (task, seed) that returns an agent."
)
@click.option(
    "--agent", help="An agent trained elsewhere. {task} and {seed} in it are substituted."
)
@click.option("--seed", "seeds", type=int, multiple=True, help="Repeatable.  [default: 0]")
@click.option("--task", "tasks", type=click.Choice(list(TASKS)), multiple=True, help="Repeatable.")
@click.option(
    "--steps", type=parse_number, metavar="N", help="The budget on each task.  [default: 1e6]"
)
@click.option(
    "--games", type=options.INTEGER, default=GAMES, metavar="N", help="Test deals to play."
)
@click.option(
    "--track", type=click.Choice(TRACKS[:2]), help="Declare what the suite cannot detect."
)
@click.option("--trust", is_flag=True, help="Let an --agent execute code as it loads.")
@click.option("--config", type=Path, metavar="FILE", help="Settings in TOML, which flags override.")
@add_setting_options(*SET_BY_SUITE)
@options.jobs_option
@options.ray_option
@options.json_option
def run(
    out: Path, seeds: list[int], tasks: list[str], config: Path | None, as_json: bool, **flags: Any
) -> None:
    """Train on each task and play its test deals. Repeat the command to continue it."""
    suite_flags = ("learner", "agent", "steps", "games", "track", "trust", "jobs", "ray")
    arguments = {name: flags.pop(name) for name in suite_flags}
    settings = read_toml(config) if config else {}
    settings |= {name: value for name, value in flags.items() if value is not None}
    seeds, tasks = seeds or [0], tasks or list(TASKS)
    with (
        options.show_progress("Tasks", len(seeds) * len(tasks)) as advance,
        redirect_stdout(sys.stderr),
    ):
        entry = run_suite(out, settings, seeds=seeds, tasks=tasks, progress=advance, **arguments)
    print_entries([entry], as_json)


suite.add_command(score_entries)
suite.add_command(compare_entries)
