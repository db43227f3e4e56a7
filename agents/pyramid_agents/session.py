"""An interactive game with hints and verdicts, shared by the terminal and the widget."""

import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pyramid_agents.planner.chances import ALWAYS_EXACT, Chances, chances
from pyramid_agents.playing import rewind_game
from pyramid_agents.review import format_blunder, format_unwinnable, mark_blunder
from pyramid_env.cards import Card
from pyramid_env.deals.deal import DealLike
from pyramid_env.deals.shuffle import TEST_SEEDS
from pyramid_env.envs.batch import MAX_LOST_DEALS
from pyramid_env.game import Game
from pyramid_env.refusals import explain_unplayable_card
from pyramid_env.render.notebook import mark_locked_cards
from pyramid_env.render.picture import Mark, Marks, mark_move
from pyramid_env.rules import Rules
from pyramid_env.solver import Judge, explain, solve
from pyramid_env.solver.reasons.explanation import explain_loss
from pyramid_env.solver.solution import resolve_game
from pyramid_env.support.errors import IllegalMove, PyramidError, validate_boolean

_REDUCED_EFFORT = 400  # keeps a hint under 200 ms where the default effort would not

COMMANDS = {
    "draw": "turn the stock, or recycle the waste",
    "undo": "take back a move, a restart or a new deal",
    "hint": "the best move and its chance of winning; it doesn't peek at the stock",
    "check": "can this still be won? The solver sees every card",
    "back": "go back to just before the move that lost the game",
    "restart": "start this deal again",
    "new": "deal another game",
}


class Reply(NamedTuple):
    """A message for the player, and marks for the cards that it mentions."""

    text: str = ""
    marks: Marks | None = None


class Session:
    """Each of `COMMANDS` is a method that may raise `IllegalMove`; `handle_*` return the error.

    Args:
        deal: a seed, a `Deal`, a `Game`, or the text of a deal, a position or `pysol:N`. Defaults
            to a random deal. A position's `??` cards are shuffled.
        rules: classic, unless given or set by the game.
        winnable_only: deal only winnable games, and reject a `deal` that is not.
    """

    def __init__(
        self,
        deal: DealLike | Game | None = None,
        rules: Rules | str | None = None,
        winnable_only: bool = False,
    ) -> None:
        self.rules = Rules.parse("classic" if rules is None else rules)
        self.winnable_only = validate_boolean("winnable_only", winnable_only)
        self._selected_card: Card | None = None
        # Each replaced game, its `_is_shuffled`, and the move count at which its successor began.
        self._undo_stack: list[tuple[Game, bool, int]] = []
        source = Game.parse(deal, self.rules) if isinstance(deal, str) else deal
        if source is None:
            self._set_game(self._deal_game(), is_shuffled=False)
        elif isinstance(source, Game) and not source.order_known:
            shuffles = map(source.resampled, random.sample(TEST_SEEDS, MAX_LOST_DEALS))
            game = self._select_game(shuffles, "shuffle of the unseen cards")
            self._set_game(resolve_game(game, rules), is_shuffled=True)
        else:
            self._set_game(resolve_game(source, rules), is_shuffled=False)
        if winnable_only and not self._judge.winnable(self.game):
            raise PyramidError(
                f"you asked for a winnable deal, and this one isn't. {explain(self.game)}"
            )

    def handle_text(self, text: str) -> Reply:
        """Run what the player typed: the cards to remove, or a command or its first letter."""
        self._selected_card = None
        word = text.strip().lower().replace("?", "check")
        for name in COMMANDS:
            if word in (name, name[0]):
                return _run_command(getattr(self, name))
        return _run_command(lambda: self.play(text))

    def handle_click(self, card: Card) -> Reply:
        """Remove a king, select or deselect `card`, or pair it with the selected card."""
        selected, self._selected_card = self._selected_card, None
        if card == selected:
            return Reply()
        if self.game.over or card.rank == self.rules.target:
            return self.handle_text(str(card))
        message = ""
        if selected:
            try:
                return self.play(f"{selected} {card}")
            except IllegalMove as error:
                message = _format_sentence(error)
        if card not in self.get_selectable_cards():
            message = _format_sentence(explain_unplayable_card(self.game, card))
            return Reply(message, {card: Mark("bad")})
        self._selected_card = card
        return Reply(message, {card: Mark("chosen")})

    def get_selectable_cards(self) -> set[Card]:
        """The playable cards, and under `overlap` the covered cards of legal moves."""
        return set(self.game.playable).union(*(move.cards for move in self.game.legal_moves()))

    @property
    def title(self) -> str:
        if self._is_shuffled:
            name = "Your position, with its unseen cards shuffled"
        elif self.game.deal.seed is not None:
            name = f"Deal {self.game.deal.seed}"
        else:
            name = "Your deal" if self.game.from_deal else "Your position"
        return f"{name}, {self.rules} rules."

    def get_greeting(self) -> Reply:
        subject = "This shuffle" if self._is_shuffled else "It"
        return Reply(self.title + f" {subject} can be won." * self.winnable_only)

    def play(self, move: str) -> Reply:
        self.game.play(move)
        return self.check() if self.game.over else Reply()

    def draw(self) -> Reply:
        return self.play("draw")

    def undo(self) -> Reply:
        if self._undo_stack and self._undo_stack[-1][2] == len(self.game.moves):
            self._set_game(*self._undo_stack.pop()[:2])
            return Reply(f"Back in the game that you left: {self.title}")
        return Reply(f"Took back {self.game.undo().name}.")

    def hint(self) -> Reply:
        advice = self._compute_chances()
        text = f"Hint: {advice.best.name}. Chance of winning: {advice.format_chance(advice.best)}."
        return Reply(text, mark_move(advice.best, "info", "hint"))

    def check(self) -> Reply:
        game, marks = self.game, None
        if game.won:
            return Reply(f"You won, in {len(game.moves)} moves.")
        status = "Out of moves." if game.lost else "This game can no longer be won."
        if self._judge.winnable(game):
            verdict = "This game can still be won."
        elif blunder := self._judge.first_blunder(game):
            verdict = f"{status} {format_blunder(blunder)}"
        else:
            explanation = explain_loss(rewind_game(game, 0))
            cause = "No play could have won it." if self._is_shuffled else format_unwinnable(game)
            verdict, marks = f"{status} {cause} {explanation}", mark_locked_cards(explanation)
        return Reply(self._annotate_verdict(verdict), marks)

    def back(self) -> Reply:
        blunder = self._judge.first_blunder(self.game)
        if blunder is None:
            verdict, marks = self.check()
            return Reply(f"{verdict} There is no losing move to go back to.", marks)
        self._replace_game(rewind_game(self.game, blunder.index), self._is_shuffled)
        return Reply(self._annotate_verdict(format_blunder(blunder)), mark_blunder(blunder))

    def restart(self) -> Reply:
        if self.game.moves:
            self._replace_game(rewind_game(self.game, 0), self._is_shuffled)
        return self.get_greeting()

    def new(self) -> Reply:
        self._replace_game(self._deal_game(), is_shuffled=False)
        return self.get_greeting()

    def _compute_chances(self) -> Chances:
        """As `pyramid advise`, but with fewer samples for an estimate under slow rules."""
        rules = self.rules
        has_slow_rules = rules.clear_all or rules.draw > 1 or rules.passes in (1, 2)
        is_reduced = has_slow_rules and self.game.hidden.bit_count() > ALWAYS_EXACT
        return chances(self.game, effort=_REDUCED_EFFORT if is_reduced else None)

    def _annotate_verdict(self, verdict: str) -> str:
        """For a position with `??`: say that `verdict` is about one shuffle, and add the chance."""
        if not self._is_shuffled:
            return verdict
        verdict = f"For this one shuffle of the unseen cards: {verdict}"
        if self.game.over or not self.game.hidden:
            return verdict
        advice = self._compute_chances()
        chance = advice.format_chance(advice.best)
        return f"{verdict} Over all shuffles, your chance from here is {chance}."

    def _deal_game(self) -> Game:
        seeds = random.sample(TEST_SEEDS, MAX_LOST_DEALS)  # test seeds are short to type
        return self._select_game((Game(seed, self.rules) for seed in seeds), "deal")

    def _select_game(self, candidates: Iterable[Game], description: str) -> Game:
        for game in candidates:
            if not self.winnable_only or solve(game).winnable:
                return game
        raise PyramidError(
            f"found no winnable {description} in {MAX_LOST_DEALS} tries under {game.rules}: "
            "use easier rules, or don't ask for a winnable game"
        )

    def _replace_game(self, game: Game, is_shuffled: bool) -> None:
        self._undo_stack.append((self.game, self._is_shuffled, len(game.moves)))
        self._set_game(game, is_shuffled)

    def _set_game(self, game: Game, is_shuffled: bool) -> None:
        self.game, self.rules, self._is_shuffled = game, game.rules, is_shuffled
        self._judge = Judge(game.deal, game.rules)


def _run_command(command: Callable[[], Reply]) -> Reply:
    try:
        return command()
    except PyramidError as error:
        return Reply(_format_sentence(error))


def _format_sentence(reason: object) -> str:
    text = str(reason)
    return f"{text[0].upper()}{text[1:]}."
