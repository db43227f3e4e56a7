"""Anti-aliased shapes and text. The font is Pillow's built-in one; the suits are polygons."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pyramid_env.cards import SUIT_SYMBOLS, SUITS

type Points = Sequence[tuple[float, float]]

_AA_SCALE = 4  # Pillow has no anti-aliasing, so draw at this scale and downsample
_SUIT_PATTERN = re.compile(f"([{SUIT_SYMBOLS}])")
_SUIT_WIDTH = 0.8  # within text, as a fraction of the font size


def _build_outline(*points: tuple[float, float]) -> np.ndarray:
    """(n, 2): the outline whose right half is a chain of cubic Bezier curves through `points`."""
    t = np.linspace(0, 1, 20)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    half = np.vstack([weights @ points[i : i + 4] for i in range(0, len(points) - 1, 3)])
    return np.vstack([half, half[::-1] * (-1, 1)])


# Each suit is a list of polygons in the square from -1 to 1.
_HEART = _build_outline(
    (0, -0.5), (0.14, -1.1), (0.94, -1.08), (0.94, -0.38), (0.94, 0.12), (0.3, 0.5), (0, 1)
)
_STEM = _build_outline((0.05, 0), (0.05, 0.6), (0.14, 0.86), (0.38, 1))
_LEAF = _build_outline((0, -0.43), (0.58, -0.43), (0.58, 0.43), (0, 0.43))
_OUTLINES = {
    "h": [_HEART],
    "d": [
        _build_outline(
            (0, -1), (0.2, -0.62), (0.5, -0.26), (0.78, 0), (0.5, 0.26), (0.2, 0.62), (0, 1)
        )
    ],
    "s": [_HEART * (0.96, -0.84) - (0, 0.18), _STEM],
    "c": [_LEAF - (0, 0.56), _LEAF - (0.52, -0.2), _LEAF - (-0.52, -0.2), _LEAF * 0.7, _STEM],
}


@cache
def _load_font(size: float) -> Any:
    return ImageFont.load_default(size * _AA_SCALE)


@lru_cache(maxsize=512)
def measure_text_width(text: str, size: float) -> float:
    letters = _SUIT_PATTERN.sub("", text)
    return (
        _load_font(size).getlength(letters) / _AA_SCALE
        + (len(text) - len(letters)) * size * _SUIT_WIDTH
    )


class Brush:
    """Draws one transparent sprite. Lengths are in pixels at scale 1."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = round(width), round(height)
        self._image = Image.new("RGBA", (self.width * _AA_SCALE, self.height * _AA_SCALE))
        self._draw = ImageDraw.Draw(self._image)

    def draw_rounded_rectangle(
        self,
        inset: float,
        radius: float,
        fill: str | None = None,
        outline: str | None = None,
        line_width: float = 1,
    ) -> None:
        """A rounded rectangle, `inset` from the sprite's edges."""
        offset = round(inset * _AA_SCALE)
        box = (offset, offset, self._image.width - offset - 1, self._image.height - offset - 1)
        self._draw.rounded_rectangle(
            box, radius * _AA_SCALE, fill, outline, round(line_width * _AA_SCALE)
        )

    def draw_polygon(self, points: Points | np.ndarray, colour: str) -> None:
        self._draw.polygon((np.asarray(points) * _AA_SCALE).ravel().tolist(), colour)

    def draw_circle(self, x: float, y: float, radius: float, colour: str) -> None:
        box = np.array([x - radius, y - radius, x + radius, y + radius]) * _AA_SCALE
        self._draw.ellipse(box.tolist(), colour)

    def draw_suit(self, suit: str, x: float, y: float, radius: float, colour: str) -> None:
        for outline in _OUTLINES[suit]:
            self.draw_polygon(outline * radius + (x, y), colour)

    def draw_text(self, text: str, x: float, baseline: float, size: float, colour: str) -> None:
        """Draw `text`, which may contain suit symbols, with its left edge at `x`."""
        for part in _SUIT_PATTERN.split(text):
            width = measure_text_width(part, size)
            if _SUIT_PATTERN.match(part):
                suit = SUITS[SUIT_SYMBOLS.index(part)]
                self.draw_suit(suit, x + width / 2, baseline - size * 0.36, size * 0.38, colour)
            else:
                stroke_width = round(size * _AA_SCALE / 45)  # the font has no bold face
                origin = (x * _AA_SCALE, baseline * _AA_SCALE)
                self._draw.text(
                    origin, part, colour, _load_font(size), "ls", stroke_width=stroke_width
                )
            x += width

    def draw_centred_text(self, text: str, y: float, size: float, colour: str) -> None:
        """Draw `text` centred on the sprite horizontally, and on `y` vertically."""
        x = (self.width - measure_text_width(text, size)) / 2
        self.draw_text(text, x, y + size * 0.36, size, colour)

    def get_image(self, scale: int) -> Image.Image:
        return self._image.reduce(_AA_SCALE // scale)
