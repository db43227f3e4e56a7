"""`pyramid evaluate`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from pyramid_cli import options
from pyramid_cli.outputs import agent_options, check_outputs, result_options, show_results


@click.command(short_help="Judge agents against the solver's bound.")
@click.argument("agents", metavar="AGENT...", nargs=-1, required=True)
@options.rules_option
@options.games_option
@options.seeds_option
@result_options
@agent_options
@click.option(
    "--bets",
    type=int,
    metavar="N",
    help="Judge lost games, and weigh up to N losing bets of each agent for luck.",
)
@click.option("--batch-size", type=int, metavar="N", help="The maximum games in an agent's call.")
@options.time_limit_option
@options.jobs_option
@options.ray_option
@options.json_option
def evaluate(
    agents: tuple[str, ...],
    games: int | None,
    seeds: range | None,
    report: Path | None,
    csv: Path | None,
    save: Path | None,
    bets: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Let agents play the same deals, and judge them against what could have been won.

    An AGENT is a built-in one such as greedy, tips, planner or ppo, a run's directory, a
    MaskablePPO zip, or module:name for your own. The default deals are test seeds 0:10000.
    """
    from pyramid_training.evaluation import evaluate as evaluation

    seeds = options.resolve_seeds(seeds, games, evaluation.DEFAULT_GAMES)
    outputs = {"--report": report, "--csv": csv, "--save": save}
    check_outputs(outputs, filter(os.path.isfile, agents))
    settings["blunders"] = bool(report or save or bets is not None)
    settings["bets"] = evaluation.DEFAULT_BETS if bets is None else bets
    total = len(seeds) * (len(agents) + 1)
    # Output from a user's agent must not mix with the results.
    with options.show_progress("Evaluating", total) as advance, redirect_stdout(sys.stderr):
        result = evaluation.evaluate(agents, seeds=seeds, progress=advance, **settings)
    show_results(result, as_json, outputs)
