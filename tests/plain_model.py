"""Pyramid on plain tuples of ranks, to hold the product against. It imports none of the product.

`rules` is anything that has the seven options as attributes.
"""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

WASTE, STOCK, DRAW, HIDDEN = 7, 8, 45, 14
ACTION = {piles: n for n, piles in enumerate(combinations_with_replacement(range(9), 2))}


class Table(NamedTuple):
    """One position. It never changes: moves give new ones."""

    rules: Any
    pyramid: tuple  # rows from the apex down, with 0 where a card is gone
    waste: tuple  # top card first
    stock: tuple  # next card first
    recycles: int | None  # how many are left; None is unlimited
    unseen: int  # how many cards at the stock's bottom have never been face up

    def moves(self):
        """`{action: the table after it}` for all that the rules allow, ended game or not."""
        target, playable, successors = self.rules.target, self._get_playable(), {}
        for one, other in combinations_with_replacement(playable, 2):
            if sum(playable[slot] for slot in {one, other}) == target:
                successors[_encode_action(one, other)] = self._remove_slots({one, other})
        for slot, rank in self._get_cards().items() if self.rules.overlap else ():
            covers = self._get_covers(slot)
            if len(covers) == 1 and covers[0] in playable and rank + playable[covers[0]] == target:
                successors[_encode_action(slot, covers[0])] = self._remove_slots({slot, covers[0]})
        if drawn := self._draw_cards():
            successors[DRAW] = drawn
        return successors

    def after(self, actions):
        """The table after a line of actions. An illegal one is a KeyError."""
        for action in actions:
            self = self.moves()[action]
        return self

    @property
    def cleared(self):
        gone = sum(row.count(0) for row in self.pyramid)
        if self.rules.clear_all:
            return 4 * self.rules.target - len(self._get_cards()) - len(self.waste + self.stock)
        return gone

    def removed(self, rank):
        return 4 - [*self._get_cards().values(), *self.waste, *self.stock].count(rank)

    @property
    def score(self):
        paired = sum(map(self.removed, range(1, self.rules.target)))
        rows = zip(self.pyramid, [500, 250, 150, 100, 75, 50, 25], strict=False)
        bonus = sum(points for row, points in rows if not any(row))
        return 5 * (paired // 2 + self.removed(self.rules.target)) + bonus

    @property
    def won(self):
        return not self._get_cards() and not (self.rules.clear_all and self.waste + self.stock)

    @property
    def lost(self):
        if self.won or self.unseen:
            return False
        table, visited = self, set()
        while table and table not in visited:
            if table.moves().keys() - {DRAW}:
                return False
            visited.add(table)
            table = table._draw_cards()
        return True

    @property
    def over(self):
        return self.won or self.lost

    def mask(self):
        legal = {DRAW} if self.over else self.moves()
        return [action in legal for action in range(DRAW + 1)]

    def observation(self, view="memory"):
        waste, stock, unseen_ranks = list(self.waste), list(self.stock), []
        if view == "memory" and self.unseen:
            unseen_ranks = stock[-self.unseen :]
            stock[-self.unseen :] = [HIDDEN] * self.unseen
        if view == "table":
            face_up = int(self.rules.stock_playable)
            waste[1:] = [HIDDEN] * len(waste[1:])
            stock[face_up:] = [HIDDEN] * len(stock[face_up:])
        pyramid = [rank for row in self.pyramid for rank in row]
        capacity = 4 * self.rules.target - len(pyramid)
        return {
            "pyramid": pyramid,
            "waste": waste + [0] * (capacity - len(waste)),
            "stock": stock + [0] * (capacity - len(stock)),
            "unseen": [unseen_ranks.count(rank) for rank in range(1, 14)],
            "recycles": [9 if self.recycles is None else self.recycles],
        }

    # A *slot* is (row, pile): a pyramid card's row and column, or (None, WASTE or STOCK).

    def _get_cards(self):
        rows = enumerate(self.pyramid)
        return {(r, c): rank for r, row in rows for c, rank in enumerate(row) if rank}

    def _get_covers(self, slot):
        row, column = slot
        if row + 1 == len(self.pyramid):
            return []
        return [(row + 1, c) for c in (column, column + 1) if self.pyramid[row + 1][c]]

    def _get_playable(self):
        playable = {
            slot: rank for slot, rank in self._get_cards().items() if not self._get_covers(slot)
        }
        if self.waste:
            playable[None, WASTE] = self.waste[0]
        if self.stock and self.rules.stock_playable:
            playable[None, STOCK] = self.stock[0]
        return playable

    def _remove_slots(self, slots):
        pyramid = tuple(
            tuple(0 if (r, c) in slots else rank for c, rank in enumerate(row))
            for r, row in enumerate(self.pyramid)
        )
        waste = self.waste[1:] if (None, WASTE) in slots else self.waste
        stock = self.stock[1:] if (None, STOCK) in slots else self.stock
        return self._replace(pyramid=pyramid, waste=waste, stock=stock)._reveal_cards()

    def _draw_cards(self):
        if self.stock:
            turned, rest = self.stock[: self.rules.draw], self.stock[self.rules.draw :]
            return self._replace(waste=turned[::-1] + self.waste, stock=rest)._reveal_cards()
        if self.waste and self.recycles != 0:
            left = None if self.recycles is None else self.recycles - 1
            return self._replace(waste=(), stock=self.waste[::-1], recycles=left)
        return None

    def _reveal_cards(self):
        face_down = max(len(self.stock) - self.rules.stock_playable, 0)
        return self._replace(unseen=min(self.unseen, face_down))


def _encode_action(one, other):
    return ACTION[tuple(sorted((one[1], other[1])))]


def deal_table(rules, ranks):
    """The opening table for a deck of ranks in deal order."""
    cards = iter(ranks)
    pyramid = tuple(tuple(next(cards) for _ in range(row + 1)) for row in range(rules.rows))
    stock = tuple(cards)
    recycles = None if rules.passes is None else rules.passes - 1
    return Table(rules, pyramid, (), stock, recycles, len(stock))._reveal_cards()


def replay_game(game):
    """The table that a `Game` has reached, by replaying its actions from the deal."""
    return deal_table(game.rules, game.deal.ranks).after(move.action for move in game.moves)


class Best(NamedTuple):
    shortest: int | None  # moves from here to a win; None if there is no win
    most_cleared: int  # counting what was cleared before


class TooManyPositions(Exception):
    pass


def iterate_levels(table, limit=200_000):
    """The tables first reached after 0, 1, 2... moves. Past `limit`, raise `TooManyPositions`.

    Long stocks make many positions, so search small pyramids, few passes or late positions.
    """
    level = {table._replace(unseen=0)}  # what was seen makes no difference to what can be done
    visited = set(level)
    while level:
        yield level
        level = {
            after for each in level if not each.won for after in each.moves().values()
        } - visited
        visited |= level
        if len(visited) > limit:
            raise TooManyPositions


def search_table(table, limit=200_000):
    """Try every legal move, breadth first, up to the first win."""
    most = 0
    for depth, level in enumerate(iterate_levels(table, limit)):
        most = max(most, *(table.cleared for table in level))
        if any(table.won for table in level):
            return Best(depth, most)
    return Best(None, most)
