"""`pyramid dataset`."""

from typing import Any

import click

from pyramid_cli import options
from pyramid_env.deals.shuffle import TRAINING_SEEDS
from pyramid_env.observation import VIEWS


@click.command(short_help="Record games as a Minari dataset.")
@click.argument("agent")
@options.rules_option
@click.option(
    "--games",
    type=options.Count(1, len(TRAINING_SEEDS)),
    metavar="N",
    help="Record the first N training seeds.  [default: 1000]",
)
@options.seeds_option
@click.option("--id", "dataset_id", metavar="ID", help="[default: pyramid/RULES/AGENT-v0]")
@click.option("--view", type=click.Choice(VIEWS), help="[default: the agent's own, or memory]")
@click.option("--auto-play/--no-auto-play", default=None, help="Omit the forced moves.")
@click.option("--reward", type=click.Choice(["win", "cards"]), default="win", show_default=True)
@click.option("--flat", is_flag=True, help="Store each observation as one vector, as for d3rlpy.")
@click.option("--trust", is_flag=True, help="Let a model or a run execute code as it loads.")
@options.jobs_option
def dataset(agent: str, games: int | None, seeds: range | None, **settings: Any) -> None:
    """Record AGENT's games on training seeds as a Minari dataset, with masks.

    AGENT is solver, or anything that `pyramid evaluate` takes. The dataset goes to Minari's
    directory: ~/.minari/datasets, or MINARI_DATASETS_PATH if that is set.
    """
    from pyramid_training.dataset import record_dataset

    test_seeds = options.resolve_seeds(seeds, games, default=1000)
    seeds = seeds or TRAINING_SEEDS[: len(test_seeds)]
    with options.show_progress("Recording", len(seeds)) as advance:
        recorded = record_dataset(agent, seeds=seeds, progress=advance, **settings)
    size = f"{recorded.total_episodes:,} games, {recorded.total_steps:,} steps"
    click.echo(f"Recorded {recorded.id} ({size}) in {recorded.storage.data_path.parent}")
