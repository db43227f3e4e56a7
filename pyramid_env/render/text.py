"""Render a game as plain text. Only face-up cards are shown."""

from pyramid_env.cards import Card
from pyramid_env.state import GameState

_CELL_WIDTH = 6


def format_table(game: GameState) -> str:
    """The pyramid, the stock and waste, and the score. Playable cards are in brackets."""
    playable = game.playable

    def format_cell(card: Card | None) -> str:
        if card is None:
            return " " * _CELL_WIDTH
        return (f"[{card.name}]" if card in playable else f" {card.name}").ljust(_CELL_WIDTH)

    def format_pile(name: str, cards: list[Card], face_up_count: int) -> str:
        if not cards:
            return f"{name} empty"
        faces = " ".join(format_cell(card).strip() for card in cards[:face_up_count])
        return f"{name} {faces or '##'} ({len(cards)})"

    width = _CELL_WIDTH * game.rules.rows
    lines = ["".join(map(format_cell, row)).center(width).rstrip() for row in game.pyramid]
    recycles = "unlimited" if game.recycles_left is None else game.recycles_left
    last_move = f"   last move: {game.moves[-1].name}" if game.moves else ""
    result = "   won" if game.won else "   lost" if game.lost else ""
    stock = format_pile("stock", game.stock, int(game.rules.stock_playable))
    waste = format_pile("waste", game.waste, game.rules.draw)
    piles = f"{stock}   {waste}   recycles {recycles}"
    return "\n".join([*lines, "", piles, format_score(game) + last_move + result])


def format_pass(game: GameState) -> str:
    if game.recycles_left is None:
        return "unlimited passes"
    return f"pass {(game.rules.passes or 0) - game.recycles_left} of {game.rules.passes}"


def format_score(game: GameState) -> str:
    return f"cleared {game.cleared} of {game.rules.cards_to_clear}"
