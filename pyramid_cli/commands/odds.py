"""`pyramid odds`."""

import json

import click

from pyramid_cli import options
from pyramid_env import solver
from pyramid_env.rules import Rules


@click.command()
@options.rules_option
@options.games_option
@options.seeds_option
@options.time_limit_option
@options.jobs_option
@options.ray_option
@options.json_option
def odds(
    rules: Rules,
    games: int | None,
    seeds: range | None,
    time_limit: float | None,
    jobs: int | None,
    ray: str | None,
    as_json: bool,
) -> None:
    """Measure the share of deals that can be won, and why the rest can't.

    Without --games or --seeds, it solves 10,000 deals.
    """
    seeds = options.resolve_seeds(seeds, games, default=10_000)
    with options.show_progress("Solving", len(seeds)) as advance:
        result = solver.odds(rules, seeds, time_limit, jobs, ray, advance)
    click.echo(json.dumps(result.as_dict()) if as_json else result)
