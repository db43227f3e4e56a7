"""`pyramid play`."""

import click

from pyramid_cli.options import rules_option
from pyramid_env.deal_files import read_game
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError


@click.command()
@click.argument("deal", required=False)
@click.option("--seed", type=int, metavar="S", help="Play the deal of this seed.")
@rules_option
@click.option("--winnable", is_flag=True, help="Deal only games that can be won.")
def play(deal: str | None, seed: int | None, rules: Rules, winnable: bool) -> None:
    """Play a game in the terminal, with hints and the solver's verdict.

    DEAL is a whole deck in quotes, as in "6d 5h Ah ...", a position part-way through a game,
    pysol:N, or a file that holds one. Without it or --seed, a random deal.
    """
    from pyramid_agents.session import Session
    from pyramid_cli.terminal import play_in_terminal

    if deal is not None and seed is not None:
        raise PyramidError("give a DEAL or --seed, not both")
    if deal == "-":
        raise PyramidError("standard input is for the moves: give the DEAL itself, or a file")
    session = Session(seed if deal is None else read_game(deal, rules), rules, winnable)
    play_in_terminal(session, click.open_file("-", encoding="utf-8-sig", errors="replace"))
