"""Parsing a move's text, and the reason why a move is illegal."""

import re

from pyramid_env.cards import Card, format_rank, parse_card
from pyramid_env.moves import Move
from pyramid_env.state import GameState
from pyramid_env.support.errors import IllegalMove, format_value


def find_move(game: GameState, text: str) -> Move:
    """The legal move that `text` names. A rank needs no suit if only one card matches it."""
    words = re.findall(r"[^\s,;+]+", text.lower())
    legal = game.legal_moves()
    if words in (["draw"], ["recycle"]):
        if legal and not legal[-1].cards and words[0] in ("draw", legal[-1].kind):
            return legal[-1]
        raise IllegalMove(_explain_illegal_draw(game))
    cards = [card for card in map(parse_card, words) if card]
    if len(cards) != len(words) or len(cards) not in (1, 2):
        raise IllegalMove(
            f"{format_value(text)} is not a move: name a pair (4c 9h), a king (Kd) or draw"
        )
    matches = [move for move in legal if _match_move(cards, move) or _match_move(cards[::-1], move)]
    if len(matches) > 1:
        raise IllegalMove(
            f"that could be {' or '.join(move.name for move in matches)}: add the suits"
        )
    if not matches:
        raise IllegalMove(_explain_illegal_removal(game, cards))
    return matches[0]


def match_card(pattern: Card, card: Card) -> bool:
    """Whether `pattern`, which may have no suit, matches `card`."""
    return pattern.rank == card.rank and pattern.suit in card.suit


def _match_move(cards: list[Card], move: Move) -> bool:
    return len(cards) == len(move.cards) and all(map(match_card, cards, move.cards, strict=False))


def _explain_illegal_draw(game: GameState) -> str:
    if game.stock:
        return "the waste can't be recycled until the stock is empty"
    if game.waste:
        return "the stock is empty, and that was the last pass"
    return "the stock and the waste are both empty"


def _explain_illegal_removal(game: GameState, cards: list[Card]) -> str:
    target, total = game.rules.target, sum(card.rank for card in cards)
    names = [card.name if card.suit else format_rank(card.rank) for card in cards]
    for card, name in zip(cards, names, strict=True):
        if card.rank > target:
            return f"there is no {name} in this deck: it stops at {format_rank(target)}"
    if len(cards) == 1 and total != target:
        return f"the {names[0]} can't leave alone: pair it with any {format_rank(target - total)}"
    if total != target:
        return f"{' and '.join(names)} add up to {total}, not {target}"
    if cards[0].suit and cards[1:] == cards[:1]:
        return f"the {names[0]} can't pair with itself"
    for card, name in zip(cards, names, strict=True):
        if card.suit and card not in game.playable:
            return explain_unplayable_card(game, card)
        if all(card.rank != other.rank for other in game.playable):
            return f"no {name} is free"
    return f"only one {format_rank(cards[0].rank)} is free"


def explain_unplayable_card(game: GameState, card: Card) -> str:
    return f"the {card.name} {_describe_location(game, card)}"


def _describe_location(game: GameState, card: Card) -> str:
    if covers := game.covers(card):
        return f"is still covered by the {' and the '.join(cover.name for cover in covers)}"
    if card in game.unknown_cards:
        return "is one of the cards typed as ??, and has not been turned up"
    if card in game.waste:
        return f"is buried in the waste, under the {game.waste[0].name}"
    return "is in the stock" if card in game.stock else "has already been removed"
