"""Options and output handling shared by the commands that write files."""

import json
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyramid_agents.planner.agent import DEFAULT_EFFORT
from pyramid_env.observation import VIEWS
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.outputs import check_output

if TYPE_CHECKING:
    from pyramid_training import Evaluation

_OUTPUT_KINDS = {
    "--report": "evaluation report",
    "--csv": "evaluation CSV",
    "--save": "results file",
    "--out": "replay GIF",
}
SUITE_OUTPUT_KINDS = {"--report": "suite report", "--csv": "suite CSV", "--latex": "LaTeX table"}
_FILE = click.Path(path_type=Path)


def _combine_options(*options: Any) -> Any:
    def apply_options(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply_options


agent_options = _combine_options(
    click.option(
        "--view", type=click.Choice(VIEWS), help="What agents see.  [default: their own, or memory]"
    ),
    click.option(
        "--auto-play/--no-auto-play",
        default=None,
        help="Make forced moves for agents.  [default: as they were trained, or not]",
    ),
    click.option(
        "--effort", default=DEFAULT_EFFORT, show_default=True, help="The planner's samples a move."
    ),
    click.option("--agent-seed", default=0, metavar="S", help="The seed of random and planner."),
    click.option("--trust", is_flag=True, help="Let a model or a run execute code as it loads."),
)
result_options = _combine_options(
    click.option("--report", type=_FILE, metavar="FILE.html", help="Write a page with charts."),
    click.option("--csv", type=_FILE, metavar="FILE.csv", help="Write each deal's results."),
    click.option("--save", type=_FILE, metavar="FILE", help="Store the results, for compare."),
)


def check_outputs(
    outputs: Mapping[str, Path | None],
    inputs: Iterable[str | Path] = (),
    kinds: Mapping[str, str] = _OUTPUT_KINDS,
) -> None:
    """Refuse, before any work, outputs that would replace an input, each other or a user's file.

    `outputs` maps each option to its path, and `kinds` maps it to a kind for `check_output`.
    """
    used_paths = {Path(path).resolve(): "an input" for path in inputs}
    for option, path in outputs.items():
        if path is None:
            continue
        try:
            target = check_output(path, kinds[option])
        except PyramidError as error:
            raise PyramidError(f"{option}: {error}") from None
        for other, user in used_paths.items():
            if target == other or (target.exists() and other.exists() and target.samefile(other)):
                raise PyramidError(f"{option} needs a file of its own, but {path} is also {user}")
        used_paths[target] = f"the path of {option}"
    if outputs.get("--report"):
        import_module("pyramid_training.reports.report")  # raises now if its extra is missing


def show_results(result: Evaluation, as_json: bool, outputs: Mapping[str, Path | None]) -> None:
    from rich.console import Console

    from pyramid_training.reports.summary import print_summary

    writers = {"--save": result.save, "--csv": result.save_csv, "--report": result.save_report}
    try:
        if as_json:
            click.echo(json.dumps(result.as_dict()))
        else:
            print_summary(result, Console())
    finally:  # write the files even if standard output is closed
        for option, write in writers.items():
            if path := outputs[option]:
                write(path)
