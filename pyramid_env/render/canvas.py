"""Alpha compositing of sprites onto a frame, which is faster here than in Pillow."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from pyramid_env.render.layout import Box
from pyramid_env.support.jit import compile_kernel


class Sprite(NamedTuple):
    """Both arrays are uint8 (height, 3 * width), so that blending treats every byte alike."""

    colour: np.ndarray  # premultiplied by alpha
    transparency: np.ndarray  # 255 - alpha

    @classmethod
    def from_image(cls, image: Image.Image) -> Sprite:
        pixels = np.asarray(image.convert("RGBa"))
        colour = pixels[..., :3].reshape(image.height, -1).copy()
        return cls(colour, np.repeat(255 - pixels[..., 3], 3, axis=1))


class Canvas:
    """A frame, uint8 (height, width, 3), with `scale` pixels for each layout pixel."""

    def __init__(self, frame: np.ndarray, scale: int) -> None:
        self.frame, self.scale = frame, scale
        self._rows = frame.reshape(len(frame), -1)

    def draw_at(self, x: float, y: float, sprite: Sprite) -> None:
        """Draw `sprite` centred on (`x`, `y`)."""
        _blend_sprite(self._rows, int(2 * x * self.scale), int(2 * y * self.scale), *sprite)

    def draw_in_box(self, box: Box, sprite: Sprite) -> None:
        x, y, width, height = box
        _blend_sprite(
            self._rows, (2 * x + width) * self.scale, (2 * y + height) * self.scale, *sprite
        )

    def fill_box(self, box: Box, colour: str) -> None:
        x, y, width, height = (length * self.scale for length in box)
        self.frame[y, x : x + width] = ImageColor.getrgb(colour)
        self.frame[y + 1 : y + height, x : x + width] = self.frame[y, x : x + width]


@compile_kernel
def _blend_sprite(
    rows: np.ndarray, twice_x: int, twice_y: int, colour: np.ndarray, transparency: np.ndarray
) -> None:
    """Blend a sprite onto `rows`, centred on a point but shifted or clipped to stay in bounds."""
    height, width = colour.shape
    top, left = max(twice_y - height, 0) // 2, max(twice_x - width // 3, 0) // 2 * 3
    for y in range(min(height, len(rows) - top)):
        destination, source, weights = (
            rows[top + y, left : left + width],
            colour[y],
            transparency[y],
        )
        for x in range(len(destination)):
            destination[x] = source[x] + (
                np.uint16(destination[x]) * (np.uint16(weights[x]) + 1) >> 8
            )
