"""The read-only state of a game."""

import numpy as np

from pyramid_env import core
from pyramid_env.board import ACTION_COUNT, ROW_MASKS
from pyramid_env.cards import UNSEEN, Card
from pyramid_env.deals.deal import Deal
from pyramid_env.moves import Move, decode_moves
from pyramid_env.observation import (
    VIEWS,
    Observation,
    get_row_size,
    split_rows,
    write_mask,
    write_row,
)
from pyramid_env.rules import Rules
from pyramid_env.support.bits import list_set_bits
from pyramid_env.support.errors import PyramidError, format_value, validate_choice


class GameState:
    """The read-only part of `Game`. A card that is still `??` appears in it as `UNSEEN`.

    Attributes:
        moves: the moves made so far.
        board, positions: what compiled code takes. `positions[i]` is the one before `moves[i]`.
        unknown: the bitmask of the cards that are still `??`. Their order in `deal` is arbitrary.
        known: the bitmask of the cards that the player named in a position with `??`.
    """

    def __init__(self, deal: Deal, rules: Rules) -> None:
        self.deal, self.rules, self.board = deal, rules, deal.board(rules)
        self.positions: list[int] = [core.get_initial_position(self.board)]
        self.moves: list[Move] = []
        self.unknown = self.known = 0

    def legal_moves(self) -> list[Move]:
        """The moves that can be made now, with the draw last; empty once the game is over."""
        return [self._decode_action(action) for action in list_set_bits(self._actions)]

    @property
    def position(self) -> int:
        return self.positions[-1]

    @property
    def order_known(self) -> bool:
        """False for a position that was typed with `??`."""
        return not self.unknown

    def require_known_order(self) -> None:
        """Raise if any card is `??`. For callers that need the order of the whole deck."""
        if self.unknown:
            raise PyramidError(
                "this position has unseen cards (??), and the solver needs to see every card: "
                "for each move's chance of winning, use pyramid advise"
            )

    @property
    def from_deal(self) -> bool:
        """False if it started part-way through. `deal` is then just one that could lead there."""
        return self.positions[0] == core.get_initial_position(self.board) and not self.unknown

    @property
    def hidden(self) -> int:
        """The bitmask of the cards that the player does not know."""
        return self.unknown | core.get_unseen_cards(self.board, self.position) & ~self.known

    @property
    def unknown_cards(self) -> list[Card]:
        """The cards that the `??` stand for, sorted."""
        return sorted(self.deal.cards[index] for index in list_set_bits(self.unknown))

    @property
    def unnamed_count(self) -> int:
        """How many of the cards typed as `??` have come face up, and await `turn_up`."""
        return (self.unknown & ~core.get_unseen_cards(self.board, self.position)).bit_count()

    @property
    def pyramid(self) -> list[list[Card | None]]:
        """The rows from the apex down, with None where a card is gone."""
        return [
            [self.deal.cards[i] if self.position >> i & 1 else None for i in list_set_bits(row)]
            for row in ROW_MASKS[: self.rules.rows]
        ]

    @property
    def waste(self) -> list[Card]:
        """Top card first."""
        return self._get_cards(core.get_waste(self.board, self.position))[::-1]

    @property
    def stock(self) -> list[Card]:
        """Next card first, face down or not. Agents get `observation()` instead."""
        return self._get_cards(core.get_stock(self.board, self.position))

    @property
    def free_cards(self) -> list[Card]:
        """The pyramid cards that nothing covers."""
        return self._get_cards(core.get_free_cards(self.board, self.position))

    @property
    def playable(self) -> list[Card]:
        """The free cards, the waste's top, and the stock's top where the rules turn it up."""
        return self._get_cards(core.get_playable_cards(self.board, self.position) & ~self.unknown)

    def covers(self, card: Card) -> list[Card]:
        """The cards that rest directly on `card`."""
        if card not in self.deal.cards[: self.rules.pyramid_size]:
            return []
        return self._get_cards(
            core.get_covering_cards(self.board, self.position, self.deal.cards.index(card))
        )

    @property
    def recycles_left(self) -> int | None:
        """None when there is no limit."""
        return core.get_recycles_left(self.board, self.position) if self.rules.passes else None

    @property
    def cleared(self) -> int:
        """How many of the cards that a win needs are gone."""
        return core.count_cleared(self.board, self.position)

    @property
    def score(self) -> int:
        """The points for the removals made and the rows emptied."""
        return core.compute_score(self.board, self.position)

    @property
    def won(self) -> bool:
        """Whether every card that a win needs is removed."""
        return core.is_won(self.board, self.position)

    @property
    def lost(self) -> bool:
        """Whether every card has been seen, and no removal can come up."""
        return not self.unknown and core.is_lost(self.board, self.position)

    @property
    def over(self) -> bool:
        """Whether the game is won or lost."""
        return self.won if self.unknown else not self._actions

    def as_text(self, hide_unseen: bool = False) -> str:
        """The position as `Game.parse` reads it. `hide_unseen` writes `??` for unseen cards."""
        hidden = self._get_cards(self.hidden) if hide_unseen else []
        piles: dict[str, list] = {
            "Waste:": self.waste[::-1],
            "Stock:": [UNSEEN if card in hidden else card for card in self.stock],
            "Removed:": sorted(
                self._get_cards(core.get_initial_position(self.board) & ~self.position)
            ),
            "Pass:": [core.get_recycle_count(self.position) + 1],
        }
        rows = [[card or "--" for card in row] for row in self.pyramid]
        lines = [*rows, *([label, *pile] for label, pile in piles.items())]
        return "\n".join(" ".join(map(str, line)) for line in lines)

    def observation(self, view: str = "memory") -> Observation:
        """The environment's observation of this position: a dict of 1-D int16 arrays."""
        if self.unknown and (view == "open" or self.unnamed_count):
            raise PyramidError(
                f"view={format_value(view)} would show a card that is still ??: "
                "name it with turn_up(card), or use resampled(seed)"
            )
        row = np.zeros(get_row_size(self.rules), np.int16)
        write_row(self.board, self.position, VIEWS.index(validate_choice("view", view, VIEWS)), row)
        return split_rows(self.rules, row)

    def action_mask(self) -> np.ndarray:
        """The environment's action mask: bool (ACTION_COUNT,), true for each legal action."""
        mask = np.empty(ACTION_COUNT, np.int8)
        write_mask(self._actions, mask)
        return mask.view(np.bool_)

    def as_batch(self, view: str = "memory") -> tuple[Observation, np.ndarray]:
        """The observation and the mask as a batch of one game: `agent(*game.as_batch())`."""
        observations = {key: values[None] for key, values in self.observation(view).items()}
        return observations, self.action_mask()[None]

    @property
    def _actions(self) -> int:
        """The bitmask of the legal actions, without those that remove a card that is `??`."""
        board, position = self.board, self.position
        if not self.unknown or self.won:
            return core.get_live_actions(board, position)
        return sum(
            1 << action
            for action in list_set_bits(core.get_legal_actions(board, position))
            if core.apply_action(board, position, action) & self.unknown == self.unknown
        )

    def _decode_action(self, action: int) -> Move:
        return decode_moves(self.deal, self.board, self.position, [action])[0]

    def _get_cards(self, mask: int) -> list[Card]:
        cards, unknown = self.deal.cards, self.unknown
        return [UNSEEN if unknown >> index & 1 else cards[index] for index in list_set_bits(mask)]
