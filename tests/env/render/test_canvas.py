import numpy as np
from PIL import Image

from pyramid_env.render.canvas import Canvas, Sprite


def test_a_sprite_is_blended_as_pillow_blends_it():
    rng = np.random.default_rng(0)
    frame = rng.integers(256, size=(40, 50, 3), dtype=np.uint8)
    image = Image.fromarray(rng.integers(256, size=(10, 16, 4), dtype=np.uint8))
    expected = Image.fromarray(frame)
    expected.paste(image, (12, 25), image)
    Canvas(frame, 1).draw_at(20, 30, Sprite.from_image(image))
    assert np.abs(frame - np.asarray(expected, int)).max() <= 1
