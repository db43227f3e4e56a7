"""The sprites of the cards and the table. Each is rendered once and cached."""

from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageFilter

from pyramid_env.cards import Card, format_rank
from pyramid_env.render.brush import Brush, measure_text_width
from pyramid_env.render.canvas import Sprite
from pyramid_env.render.layout import CARD_HEIGHT, CARD_WIDTH

FELT, DARK_FELT, LIGHT_FELT = "#1b6b4a", "#0f4630", "#3f8c6a"
CREAM, PALE, GOLD, NAVY = "#fffdf6", "#b4d6c4", "#f0c05a", "#1f3a6e"
RED, BLACK = "#c8202f", "#1c2230"
SHADED, DARK_GOLD = "#ced6cb", "#b8862b"
# For each tone of a mark: its colour, and its label's text colour.
TONES = {
    "good": ("#4be07d", BLACK),
    "bad": ("#f5403f", CREAM),
    "chosen": ("#ffc629", BLACK),
    "info": ("#5cc2ff", BLACK),
    "plain": (NAVY, CREAM),
}

_BORDER, _WATERMARK, _CROWN = "#76857b", "#bac4b8", "#f3c653"
_CORNER_RADIUS = 7
_SHADOW_MARGIN = 6  # around each card
_CENTRE_X = CARD_WIDTH / 2
# The left half of each court card's emblem: a shield, a tiara and a crown.
_EMBLEMS = {
    11: [(0, 19), (-10, 13), (-16, 3), (-17, -18), (-8, -18), (0, -22)],
    12: [(-17, 16), (-23, -9), (-13, -1), (-12, -15), (-5, -3), (0, -19)],
    13: [(-19, 16), (-24, -16), (-10, -3), (0, -20)],
}


@cache
def render_card_face(card: Card, is_playable: bool, scale: int) -> Sprite:
    """A card with its rank and suit along the top, which stay visible while it is covered."""
    if not card.rank:  # still ??
        return render_card_back(scale)
    colour, brush = RED if card.is_red else BLACK, Brush(CARD_WIDTH, CARD_HEIGHT)
    brush.draw_rounded_rectangle(0, _CORNER_RADIUS, CREAM if is_playable else SHADED, _BORDER, 0.75)
    brush.draw_text(format_rank(card.rank), 2 if card.rank == 10 else 6, 28, 27, colour)
    brush.draw_suit(card.suit, CARD_WIDTH - 16, 18, 10, colour)
    # A covered card's centre is faint, so that it doesn't clutter the gaps between other cards.
    if card.rank in _EMBLEMS:
        _draw_emblem(
            brush, card.rank, *((_CROWN, colour) if is_playable else (_WATERMARK, _WATERMARK))
        )
    else:
        brush.draw_suit(card.suit, _CENTRE_X, 69, 18, colour if is_playable else _WATERMARK)
    return _add_shadow(brush, scale)


def _draw_emblem(brush: Brush, rank: int, fill: str, colour: str) -> None:
    """A court card's emblem, labelled with its numeric rank."""
    left = np.array(_EMBLEMS[rank])
    outline = np.vstack([left, left[-2::-1] * (-1, 1)]) + np.array([_CENTRE_X, 71])
    brush.draw_polygon(outline, fill)
    if rank > 11:
        for x, y in outline[1::2]:
            brush.draw_circle(x, y, 2.8, colour)
    brush.draw_centred_text(str(rank), 78 if rank > 11 else 68, 15, colour)


@cache
def render_card_back(scale: int) -> Sprite:
    brush = Brush(CARD_WIDTH, CARD_HEIGHT)
    brush.draw_rounded_rectangle(0, _CORNER_RADIUS, CREAM, _BORDER, 0.75)
    brush.draw_rounded_rectangle(3.5, 4.5, NAVY)
    brush.draw_rounded_rectangle(7, 2.5, outline=GOLD, line_width=0.75)
    brush.draw_circle(49, 31, 6, CREAM)
    _draw_pyramid(brush, 13, 36, 46, GOLD, DARK_GOLD)
    return _add_shadow(brush, scale)


@cache
def render_pyramid(width: int, light_colour: str, dark_colour: str, scale: int) -> Sprite:
    brush = Brush(width, width * 0.76)
    _draw_pyramid(brush, 0, 0, width, light_colour, dark_colour)
    return Sprite.from_image(brush.get_image(scale))


def _draw_pyramid(
    brush: Brush, x: float, y: float, width: float, light_colour: str, dark_colour: str
) -> None:
    """A pyramid in perspective, with two faces visible."""
    corners = np.array([(0, 0.69), (0.5, 0), (0.65, 0.76), (1, 0.66)]) * width + (x, y)
    brush.draw_polygon(corners[:3], light_colour)
    brush.draw_polygon(corners[1:], dark_colour)


def _add_shadow(brush: Brush, scale: int) -> Sprite:
    image = _render_shadow(scale).copy()
    image.alpha_composite(brush.get_image(scale), (_SHADOW_MARGIN * scale, _SHADOW_MARGIN * scale))
    return Sprite.from_image(image)


@cache
def _render_shadow(scale: int) -> Image.Image:
    brush = Brush(CARD_WIDTH + 2 * _SHADOW_MARGIN, CARD_HEIGHT + 2 * _SHADOW_MARGIN)
    brush.draw_rounded_rectangle(_SHADOW_MARGIN, _CORNER_RADIUS, "#00140a90")
    return brush.get_image(scale).filter(ImageFilter.GaussianBlur(2 * scale))


@cache
def render_empty_slot(scale: int) -> Sprite:
    brush = Brush(CARD_WIDTH, CARD_HEIGHT)
    brush.draw_rounded_rectangle(0, _CORNER_RADIUS, "#196445", "#2c7a58", 1.5)
    return Sprite.from_image(brush.get_image(scale))


@cache
def render_ring(width: int, height: int, colour: str, scale: int) -> Sprite:
    """The highlight around a card or button of `width` by `height`."""
    brush = Brush(width + 8, height + 8)
    brush.draw_rounded_rectangle(0.5, _CORNER_RADIUS + 3, outline=colour, line_width=4.5)
    return Sprite.from_image(brush.get_image(scale))


@lru_cache(maxsize=512)
def render_label(
    text: str, size: int, colour: str, fill: str | None, width: int, scale: int
) -> Sprite:
    """Text on a rounded background at least `width` wide, which is transparent without `fill`."""
    brush = Brush(max(width, measure_text_width(text, size) + size), size * 1.75)
    if fill:
        brush.draw_rounded_rectangle(0, _CORNER_RADIUS, fill)
    brush.draw_centred_text(text, brush.height / 2, size, colour)
    return Sprite.from_image(brush.get_image(scale))
