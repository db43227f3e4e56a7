"""A mutable game, with moves given by name."""

import copy
import random

import numpy as np

from pyramid_env import core
from pyramid_env.board import DRAW
from pyramid_env.cards import Card, parse_card
from pyramid_env.deals.deal import Deal, DealLike
from pyramid_env.deals.grammar import parse_game
from pyramid_env.deals.position import ParsedGame
from pyramid_env.deals.shuffle import TRAINING_SEEDS, mix_bits, shuffle_array, validate_seed
from pyramid_env.moves import Move
from pyramid_env.refusals import find_move, match_card
from pyramid_env.rules import Rules
from pyramid_env.state import GameState
from pyramid_env.support.bits import list_set_bits
from pyramid_env.support.errors import IllegalMove, PyramidError, format_value, validate_integer


class Game(GameState):
    """One deal under one set of rules, and the moves made so far.

    Args:
        deal: a seed, a `Deal` or its text. If None, a random training deal.
        rules: a `Rules` or its text.
    """

    def __init__(self, deal: DealLike | None = None, rules: Rules | str = "classic") -> None:
        rules, deal = Rules.parse(rules), random.choice(TRAINING_SEEDS) if deal is None else deal
        super().__init__(Deal.resolve(deal, rules), rules)

    @classmethod
    def parse(cls, text: str, rules: Rules | str = "classic") -> Game:
        """Read a position as `as_text` writes it, or a deal. The game starts from there.

        A full pyramid with nothing after it is an opening whose stock is unseen.
        """
        rules = Rules.parse(rules)
        return build_game(parse_game(text, rules, stock_optional=True), rules)

    def play(self, move: Move | str | int) -> Move:
        """Make a move: a `Move`, its text (`"4c 9c"`, `"Kh"`, `"draw"`) or an action's number.

        Raises `IllegalMove`, which says why, if the rules don't allow it.
        """
        if self.over:
            result = "won" if self.won else "lost"
            raise IllegalMove(f"the game is over ({result}): undo a move, or restart")
        if isinstance(move, Move | str):
            move = find_move(self, str(move))
        elif self._actions >> validate_integer("an action", move, 0, DRAW) & 1:
            move = self._decode_action(move)
        else:
            legal = ", ".join(f"{move.action} ({move})" for move in self.legal_moves())
            raise IllegalMove(f"action {move} is not legal here: choose from {legal}")
        self.positions.append(core.apply_action(self.board, self.position, move.action))
        self.moves.append(move)
        return move

    def remove(self, *cards: Card | str) -> Move:
        """Remove a pair or a king: `game.remove("4c", "9c")`."""
        return self.play(" ".join(map(str, cards)))

    def draw(self) -> Move:
        """Turn the stock's next cards, or recycle the waste if the stock is empty."""
        return self.play("draw")

    def undo(self) -> Move:
        """Take back the last move, and return it."""
        if not self.moves:
            raise IllegalMove("there is no move to undo")
        self.positions.pop()
        return self.moves.pop()

    def restart(self) -> None:
        """Take back every move."""
        del self.positions[1:], self.moves[:]

    def copy(self) -> Game:
        """An independent copy."""
        other = copy.copy(self)
        other.positions, other.moves = self.positions[:], self.moves[:]
        return other

    def resampled(self, seed: int) -> Game:
        """A copy whose unseen cards are shuffled by `seed`.

        The new order is independent of the current one.
        """
        indices = list_set_bits(self.hidden)
        cards = sorted(self.deal.cards[index] for index in indices)
        order = np.arange(len(cards), dtype=np.int8)
        shuffle_array(order, mix_bits(validate_seed(seed)))
        other = self.copy()
        other._replace_cards(dict(zip(indices, (cards[i] for i in order), strict=True)))
        other.unknown = 0
        return other

    def turn_up(self, card: Card | str) -> None:
        """Name the first card that is still `??`. A rank without a suit is enough."""
        pattern, candidates = parse_card(str(card)), self.unknown_cards
        match = next(
            (other for other in candidates if pattern and match_card(pattern, other)), None
        )
        if match is None:
            names = " ".join(map(str, candidates)) or "none"
            raise PyramidError(f"{format_value(card)} is not among the unseen cards: {names}")
        index = list_set_bits(self.unknown)[0]
        self._replace_cards({self.deal.cards.index(match): self.deal.cards[index], index: match})
        self.unknown ^= 1 << index
        self.known |= 1 << index

    def _replace_cards(self, cards: dict[int, Card]) -> None:
        """Change the deal. `cards` maps indices of the deal to their new cards."""
        deal = Deal(tuple(cards.get(index, card) for index, card in enumerate(self.deal.cards)))
        if deal != self.deal:
            self.deal, self.board = deal, deal.board(self.rules)

    def __repr__(self) -> str:
        from pyramid_env.render.text import format_table

        return format_table(self)

    def _repr_png_(self) -> bytes:
        from pyramid_env.render.picture import encode_png, picture

        return encode_png(picture(self))


def build_game(parsed: ParsedGame, rules: Rules) -> Game:
    game = Game(Deal(parsed.cards, parsed.seed), rules)
    if parsed.position is not None:
        game.positions, game.unknown = [parsed.position], parsed.unknown
        game.known = ~parsed.unknown if parsed.unknown else 0
    return game
