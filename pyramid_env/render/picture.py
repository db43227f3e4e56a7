"""Render a game as an image. Only face-up cards are shown."""

import base64
import io
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pyramid_env.moves import Move
from pyramid_env.render import layout, sprites
from pyramid_env.render.brush import measure_text_width
from pyramid_env.render.canvas import Canvas
from pyramid_env.render.layout import BAR_TOP, HEIGHT, MARGIN, WIDTH, Box, Target
from pyramid_env.render.sprites import (
    CREAM,
    DARK_FELT,
    DARK_GOLD,
    FELT,
    GOLD,
    LIGHT_FELT,
    PALE,
    TONES,
)
from pyramid_env.render.text import format_pass, format_score
from pyramid_env.rules import Rules
from pyramid_env.state import GameState
from pyramid_env.support.errors import PyramidError, format_value, validate_choice

_MAX_CAPTION_LENGTH = 120
_SCORE_Y, _CAPTION_Y = BAR_TOP + 21, BAR_TOP + 47
_CENTRE = WIDTH // 2, 250
_PILE_LABEL_Y = layout.DRAW_BUTTON.y + layout.DRAW_BUTTON.height // 2


class Mark(NamedTuple):
    """A short label on a card, and a ring: `good`, `bad`, `chosen` or `info`. `plain` has none."""

    tone: str
    label: str = ""


type Marks = Mapping[Target, Mark]


class TextLabel(NamedTuple):
    """Text centred on (x, y), on a background of colour `fill` that is at least `width` wide."""

    x: float
    y: float
    text: str
    size: int
    colour: str
    fill: str | None = None
    width: int = 0


def get_move_targets(move: Move) -> tuple[Target, ...]:
    """What a player clicks to make `move`."""
    return move.cards or ("draw",)


def mark_move(move: Move, tone: str, label: str = "") -> dict[Target, Mark]:
    """The `marks` of `picture` for `move`. `tone` is good, bad, chosen, info or plain."""
    return dict.fromkeys(get_move_targets(move), Mark(tone, label))


def picture(
    game: GameState, marks: Marks | None = None, caption: str = "", scale: int = 1
) -> Image.Image:
    """The table as an RGB image of 640 by 512 pixels.

    Args:
        marks: for cards, and for `"draw"`. Marks of face-down cards are ignored.
        caption: one line under the table. Defaults to the goal of the game.
        scale: 1, 2 or 4, the factor for both the width and the height.
    """
    if type(scale) is not int or scale not in (1, 2, 4):
        raise PyramidError(f"scale must be 1, 2 or 4, not {format_value(scale)}")
    return Image.fromarray(render_frame(game, marks, caption, scale))


def render_frame(
    game: GameState, marks: Marks | None = None, caption: str = "", scale: int = 1
) -> np.ndarray:
    """`picture` as a new array: uint8 (height, width, 3)."""
    canvas = _TableCanvas(_render_background(scale).copy(), scale)
    _draw_cards(canvas, game, marks or {})
    for label in get_text_labels(game, marks or {}):
        canvas.draw_at(label.x, label.y, sprites.render_label(*label[2:], scale))
    _draw_status_bar(canvas, game, caption)
    return canvas.frame


def render_without_labels(game: GameState, marks: Marks, scale: int) -> Image.Image:
    """The table without its text labels and status bar, for a page that renders those as text."""
    canvas = _TableCanvas(_render_background(scale).copy(), scale)
    _draw_cards(canvas, game, marks)
    return Image.fromarray(canvas.frame[: layout.TABLE_HEIGHT * scale])


def get_text_labels(game: GameState, marks: Marks) -> list[TextLabel]:
    """The labels of the piles, the last move and `marks`."""
    stock, waste = len(game.stock), len(game.waste)
    can_recycle = waste and game.recycles_left != 0
    text = f"draw ({stock})" if stock else "recycle" if can_recycle else "empty"
    text_colour, button = CREAM if stock or can_recycle else LIGHT_FELT, layout.DRAW_BUTTON
    labels = [
        TextLabel(button.centre_x, _PILE_LABEL_Y, text, 13, text_colour, DARK_FELT, button.width),
        TextLabel(layout.WASTE.centre_x, _PILE_LABEL_Y, f"waste ({waste})", 13, PALE),
        TextLabel(layout.LAST_MOVE.centre_x, _PILE_LABEL_Y, "last move", 13, PALE),
    ]
    if game.moves and not game.moves[-1].cards:
        box, kind = layout.LAST_MOVE, game.moves[-1].kind
        labels.append(TextLabel(box.centre_x, box.y + box.height / 2, kind, 15, CREAM))
    boxes = _get_target_boxes(game) if marks else {}
    for target, mark in marks.items():
        if mark.label and target in boxes:
            box, (colour, text_colour) = boxes[target], TONES[mark.tone]
            y = box.y + min(39, box.height + 12)  # below the rank, or below the draw button
            labels.append(TextLabel(box.centre_x, y, mark.label[:12], 12, text_colour, colour))
    return labels


def encode_png(image: Image.Image) -> bytes:
    """`image` as a PNG file with 256 colours."""
    file = io.BytesIO()
    image.quantize(method=Image.Quantize.FASTOCTREE).save(file, "PNG")
    return file.getvalue()


def encode_png_uri(image: Image.Image) -> str:
    """`image` as a PNG data URI."""
    return f"data:image/png;base64,{base64.b64encode(encode_png(image)).decode()}"


class _TableCanvas(Canvas):
    def draw_label(
        self, x: float, y: float, text: str, size: int, colour: str, fill: str | None = None
    ) -> None:
        self.draw_at(x, y, sprites.render_label(text, size, colour, fill, 0, self.scale))

    def draw_ring(self, box: Box, mark: Mark) -> None:
        colour, _ = TONES[validate_choice("tone", mark.tone, TONES)]
        if mark.tone != "plain":
            self.draw_in_box(box, sprites.render_ring(box.width, box.height, colour, self.scale))


def _get_target_boxes(game: GameState) -> dict[Any, Box]:
    return {**layout.get_face_up_boxes(game), "draw": layout.DRAW_BUTTON}


@cache
def _render_background(scale: int) -> np.ndarray:
    canvas = _TableCanvas(np.empty((HEIGHT * scale, WIDTH * scale, 3), np.uint8), scale)
    canvas.fill_box(Box(0, 0, WIDTH, BAR_TOP), FELT)
    canvas.draw_at(*_CENTRE, sprites.render_pyramid(300, "#217553", "#155a3d", scale))
    for box in (layout.STOCK, layout.WASTE, layout.LAST_MOVE):
        canvas.draw_in_box(box, sprites.render_empty_slot(scale))
    canvas.fill_box(Box(0, BAR_TOP, WIDTH, HEIGHT - BAR_TOP), DARK_FELT)
    return canvas.frame


def _draw_cards(canvas: _TableCanvas, game: GameState, marks: Marks) -> None:
    scale, playable = canvas.scale, set(game.playable)
    for depth in reversed(range(min(len(game.stock), 3))):
        box = Box(layout.STOCK.x - 2 * depth, layout.STOCK.y - 2 * depth)
        canvas.draw_in_box(box, sprites.render_card_back(scale))
    for target, box in _get_target_boxes(game).items():
        if target != "draw":
            canvas.draw_in_box(box, sprites.render_card_face(target, target in playable, scale))
        if target in marks:
            canvas.draw_ring(box, marks[target])
    removed = game.moves[-1].cards if game.moves else ()
    for shift, card in enumerate(removed, 1 - len(removed)):
        box = Box(layout.LAST_MOVE.x + layout.COLUMN_STEP * shift, layout.LAST_MOVE.y)
        canvas.draw_in_box(box, sprites.render_card_face(card, False, scale))
    canvas.fill_box(Box(0, BAR_TOP, WIDTH * game.cleared // game.rules.cards_to_clear, 3), GOLD)
    if game.won:
        canvas.draw_at(*_CENTRE, sprites.render_pyramid(300, GOLD, DARK_GOLD, scale))
        canvas.draw_label(WIDTH / 2, BAR_TOP - 44, "Cleared!", 34, CREAM)


def _draw_status_bar(canvas: _TableCanvas, game: GameState, caption: str) -> None:
    passes, score = format_pass(game), format_score(game)
    canvas.draw_label(MARGIN + measure_text_width(passes, 14) / 2, _SCORE_Y, passes, 14, PALE)
    canvas.draw_label(WIDTH - MARGIN - measure_text_width(score, 14) / 2, _SCORE_Y, score, 14, PALE)
    if game.lost:
        canvas.draw_label(WIDTH / 2, _SCORE_Y, "out of moves", 13, *TONES["bad"][::-1])
    caption = " ".join(caption.split())[:_MAX_CAPTION_LENGTH] or _format_goal(game.rules)
    size = min(16, int(16 * (WIDTH - MARGIN) / max(measure_text_width(caption, 16), 1)))
    canvas.draw_label(WIDTH / 2, _CAPTION_Y, caption, size, CREAM)


@cache
def _format_goal(rules: Rules) -> str:
    goal = "every card" if rules.clear_all else "the pyramid"
    return f"Clear {goal} in pairs that add up to {rules.target}"
