"""Write images as an animated GIF."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from PIL import Image

from pyramid_env.support.outputs import write_output

_ALPHA_INDEX = 255  # the palette's last entry, reserved for transparency
_THUMBNAIL_SIZE = 160, 128  # frames are downsampled to this size to compute the palette


def save_gif(
    get_frame: Callable[[int], Image.Image], seconds: Sequence[float], path: str | os.PathLike[str]
) -> None:
    """Write a looping GIF that shows `get_frame(i)` for `seconds[i]`."""
    # A shared palette prevents flicker, and lets each frame store only the changed pixels.
    (width, height), indices = _THUMBNAIL_SIZE, range(len(seconds))
    thumbnails = Image.new("RGB", (width, height * len(indices)))
    for index in indices:
        thumbnail = get_frame(index).resize(_THUMBNAIL_SIZE, Image.Resampling.NEAREST)
        thumbnails.paste(thumbnail, (0, index * height))
    palette = thumbnails.quantize(_ALPHA_INDEX, Image.Quantize.FASTOCTREE)
    frames = (get_frame(i).quantize(palette=palette, dither=Image.Dither.NONE) for i in indices)
    deltas = _mask_unchanged_pixels(frames)
    with write_output(path, "replay GIF") as temporary_path:
        next(deltas).save(
            temporary_path,
            "GIF",
            save_all=True,
            append_images=deltas,
            duration=[round(1000 * duration) for duration in seconds],
            loop=0,
            optimize=False,
            transparency=_ALPHA_INDEX,
            disposal=1,  # draw each frame over the previous one
        )


def _mask_unchanged_pixels(frames: Iterator[Image.Image]) -> Iterator[Image.Image]:
    """Make pixels transparent if equal to the previous frame's. Pillow's `optimize` is slower."""
    previous = np.array(_ALPHA_INDEX, np.uint8)
    for frame in frames:
        pixels = np.asarray(frame)
        frame.frombytes(np.where(pixels == previous, np.uint8(_ALPHA_INDEX), pixels).tobytes())
        previous = pixels
        yield frame
