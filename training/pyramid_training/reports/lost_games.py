"""Examples of an evaluation's lost games: the losing move, a winning line and replay commands."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from pyramid_agents.importing import is_import_spec
from pyramid_agents.playing import rewind_game
from pyramid_agents.review import format_better_moves, mark_blunder
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.render.notebook import render_figure_html, render_solution_html
from pyramid_env.render.picture import picture
from pyramid_env.solver import first_blunder, solve
from pyramid_env.solver.solution import group_moves
from pyramid_training.evaluation.agent_result import AgentResult
from pyramid_training.evaluation.blunders import CAUSES
from pyramid_training.evaluation.results import Evaluation

_TARGET_GAME_COUNT = 4
_FAULT_DESCRIPTIONS = (
    "That was bad play: the agent had seen enough to do better.",
    "That was bad luck: given the cards seen so far, it was a sound bet.",
    "Some cards were still unseen, and its chance was too close to the best move's to call.",
    "Some cards were still unseen, and its chance was not weighed: it may have been a sound bet.",
)


class LostGame(NamedTuple):
    """The position in which a game was lost, and a winning line from that position."""

    agent: str
    seed: int
    cleared: int
    cause: str
    fault: str
    previous_moves: str
    loss_commands: list[str]
    win_command: str
    position_html: Markup
    solution_html: Markup


def select_lost_games(evaluation: Evaluation) -> list[LostGame]:
    """One game for each agent, best first, then more in turn up to `_TARGET_GAME_COUNT`.

    Agents tend to lose the same deals, so a deal is repeated only if an agent has no other
    stored, and then only with different moves.
    """
    examples = {
        agent: agent.blunders.examples for agent in evaluation.get_ranked_agents() if agent.blunders
    }
    selected: dict[tuple[int, tuple[int, ...]], AgentResult] = {}
    for turn in range(_TARGET_GAME_COUNT):
        for agent, actions_by_seed in examples.items():
            used_seeds = {seed for seed, _ in selected}
            games = [(seed, tuple(actions)) for seed, actions in actions_by_seed.items()]
            candidates = [game for game in games if game[0] not in used_seeds]
            if turn == 0:
                candidates += [game for game in games if game not in selected]
            if candidates and (turn == 0 or len(selected) < _TARGET_GAME_COUNT):
                selected[candidates[0]] = agent
    return [_analyze_game(evaluation, agent, *game) for game, agent in selected.items()]


def _analyze_game(
    evaluation: Evaluation, agent: AgentResult, seed: int, actions: tuple[int, ...]
) -> LostGame:
    assert agent.blunders
    row = agent.blunders.table[evaluation.seeds == seed][0]
    game = Game(seed, evaluation.rules)
    for action in actions:
        game.play(action)
    cleared, loss_commands = game.cleared, list(_generate_loss_commands(agent, game))
    if blunder := first_blunder(game):
        game = rewind_game(game, blunder.index)
        move = f"Move {blunder.index + 1}, {blunder.move.name},"
        cause = f"{move} {CAUSES[row['cause']]}."
        image = picture(game, mark_blunder(blunder), f"{move} loses the game")
        better_moves = format_better_moves(blunder)
        caption = f"It played {blunder.move.name} (red). Still winning: {better_moves} (green)."
    else:
        cause = f"The agent {CAUSES[row['cause']]}, while the game could still be won."
        image, caption = picture(game), "The table where it was stopped."
    solution = solve(game)
    return LostGame(
        *(agent.name, seed, cleared, cause, _FAULT_DESCRIPTIONS[row["fault"]]),
        *(_format_moves(game.moves), loss_commands),
        _format_moves_command(game, [*game.moves, *solution.moves]),
        *(Markup(render_figure_html(image, caption)), Markup(render_solution_html(solution))),
    )


def _generate_loss_commands(agent: AgentResult, game: Game) -> Iterator[str]:
    """Commands that replay `game`. A user's agent may have no spec, or be nondeterministic."""
    origin, setting, spec = agent.origin, agent.setting, agent.origin.spec
    if spec:
        options = ["--view", setting.view, "--auto-play" if setting.auto_play else "--no-auto-play"]
        options += ["--agent-seed", str(origin.agent_seed)] * (spec in ("random", "planner"))
        options += ["--effort", str(origin.effort)] * (spec == "planner")
        yield _format_command(game, "./" * spec.startswith("-") + spec, *options)
    if not spec or is_import_spec(spec):
        yield _format_moves_command(game, game.moves)


def _format_moves_command(game: Game, moves: list[Move]) -> str:
    ascii_moves = _format_moves(moves).replace(" +", "").translate(str.maketrans("♣♦♥♠", "cdhs"))
    return _format_command(game, "--moves", ascii_moves)


def _format_command(game: Game, *arguments: str) -> str:
    deal_options = ["--seed", str(game.deal.seed), "--rules", str(game.rules)]
    return shlex.join(["pyramid", "replay", *deal_options, *arguments])


def _format_moves(moves: list[Move]) -> str:
    """Join `moves`, writing a recycle as a draw so that repeated passes collapse to one item."""
    return ", ".join(
        group_moves([move if move.cards else move._replace(kind="draw") for move in moves])
    )
