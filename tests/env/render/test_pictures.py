import copy
import io
import pickle
import random

import gymnasium as gym
import numpy as np
import pygame
import pytest
from PIL import Image, ImageColor, ImageFont

from pyramid_env import PRESETS, Deal, Game, PyramidError
from pyramid_env.render import brush, layout, sprites
from pyramid_env.render.animation import save_gif
from pyramid_env.render.picture import Mark, mark_move, picture

RULES = [*PRESETS, "classic,rows=2", "microsoft,draw=3,rows=5,target=11"]


def render_pixels(game, marks=None):
    return np.asarray(picture(game, marks))


@pytest.mark.parametrize("rules", RULES)
def test_shuffling_the_face_down_cards_changes_no_pixel_even_when_they_are_marked(rules):
    game = Game(1_000_000, rules)
    for _ in range(4):
        game.draw()
    face_down = game.stock[game.rules.stock_playable :] + game.waste[game.rules.draw :]
    swapped = dict(zip(face_down, random.Random(0).sample(face_down, len(face_down)), strict=True))
    other = Game(Deal(tuple(swapped.get(card, card) for card in game.deal.cards)), rules)
    for _ in range(4):
        other.draw()
    assert other.deal != game.deal
    assert np.array_equal(
        render_pixels(game), render_pixels(other, dict.fromkeys(face_down, Mark("bad", "seen")))
    )
    assert repr(game) == repr(other)


@pytest.mark.parametrize("rules", RULES)
def test_playable_cards_are_bright_and_all_others_shaded(rules):
    game, rng = Game(1_000_001, rules), random.Random(1)
    while not game.over and len(game.moves) < 40:
        frame = render_pixels(game)
        for card, box in layout.get_face_up_boxes(game).items():
            expected = sprites.CREAM if card in game.playable else sprites.SHADED
            left_edge = frame[box.y + 34, box.x + 3]
            assert np.allclose(left_edge, ImageColor.getrgb(expected), atol=6), card
        game.play(rng.choice(game.legal_moves()))


def test_all_52_cards_differ_in_the_strip_that_shows_while_they_are_covered():
    faces = [
        np.asarray(sprites.render_card_face(card, False, 1)) for card in Deal.from_seed(0).cards
    ]
    assert len({face[: layout.ROW_STEP].tobytes() for face in faces}) == 52


def test_every_move_of_a_game_changes_the_picture():
    game, frames = Game(1_000_002), []
    while not game.over:
        frames.append(picture(game).tobytes())
        game.play(game.legal_moves()[0])
    assert len({*frames, picture(game).tobytes()}) == len(game.moves) + 1


def test_all_the_cards_of_a_draw_show():
    game = Game(1_000_000, "tut")
    game.draw()
    assert set(game.waste) <= set(layout.get_face_up_boxes(game))
    assert all(card.name in repr(game) for card in game.waste)


def test_a_mark_rings_its_card_and_nothing_far_from_it():
    game = Game(1_000_000)
    card = game.free_cards[3]
    box = layout.get_face_up_boxes(game)[card]
    marked = render_pixels(game, {card: Mark("bad", "37%")})
    assert tuple(marked[box.y + 70, box.x - 2]) == ImageColor.getrgb(sprites.TONES["bad"][0])
    rows, columns = np.nonzero((marked != render_pixels(game)).any(axis=2))
    assert box.x - 4 <= columns.min() < columns.max() <= box.x + box.width + 4
    assert box.y - 4 <= rows.min() < rows.max() <= box.y + box.height + 4


def test_a_draw_is_marked_on_its_button():
    assert mark_move(Game(0).legal_moves()[-1], "good") == {"draw": Mark("good")}


def test_a_caption_of_any_length_stays_on_the_table():
    frame = np.asarray(picture(Game(0), caption="W♠\n" * 10_000))[layout.BAR_TOP + 35 :]
    assert (frame[:, [0, -1]] == ImageColor.getrgb(sprites.DARK_FELT)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"scale": 3}, "1, 2 or 4"), ({"marks": {"draw": Mark("pink")}}, "unknown tone 'pink'")],
)
def test_a_bad_scale_or_tone_is_refused(arguments, message):
    with pytest.raises(PyramidError, match=message):
        picture(Game(0), **arguments)


def test_the_font_comes_from_memory_and_not_from_a_file():
    font = brush._load_font(12)
    assert isinstance(font, ImageFont.FreeTypeFont)
    assert isinstance(font.path, io.BytesIO)


def test_a_notebook_shows_a_game_as_its_picture():
    game = Game(3)
    image = Image.open(io.BytesIO(game._repr_png_())).convert("RGB")
    assert np.abs(np.asarray(image, int) - render_pixels(game)).mean() < 2


def test_rgb_array_gives_a_new_frame_of_the_game_each_time():
    env = gym.make("Pyramid-v0", render_mode="rgb_array")
    env.reset(options={"deal": 5})
    first = env.render()
    first[:] = 0
    env.step(45)
    game = Game(5)
    game.draw()
    assert np.array_equal(env.render(), render_pixels(game))
    assert (first.shape, first.dtype) == ((512, 640, 3), np.uint8)


def test_human_mode_shows_that_frame_in_a_window_and_can_still_be_copied(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make("Pyramid-v0", render_mode="human")
    env.reset(options={"deal": 5})
    window = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(window, render_pixels(Game(5)))
    assert pickle.loads(pickle.dumps(copy.deepcopy(env))).render() is None
    env.close()
    assert pygame.display.get_surface() is None


def test_a_vector_environments_window_shows_its_first_four_games(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    envs = gym.make_vec("Pyramid-v0", 6, render_mode="human")
    envs.reset(options={"deal": range(6)})
    window = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    envs.close()
    assert np.array_equal(window[512:, 640:], render_pixels(Game(3)))


@pytest.mark.slow
@pytest.mark.overlay
def test_record_video_writes_a_frame_for_each_step(tmp_path):
    from moviepy import VideoFileClip

    env = gym.make("Pyramid-v0", render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"), lambda episode: True)
    env.reset(options={"deal": 5})
    for _ in range(7):
        env.step(45)
    env.close()
    with VideoFileClip(next(tmp_path.glob("videos/*.mp4"))) as video:
        assert (video.size, video.n_frames) == ([640, 512], 8)
        assert np.abs(video.get_frame(0).astype(int) - render_pixels(Game(5))).mean() < 6


def test_a_gif_keeps_each_frame_and_its_time(tmp_path):
    frames = [picture(Game(seed)) for seed in range(3)]
    save_gif(frames.__getitem__, [0.3, 0.8, 2], tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        for index, milliseconds in enumerate([300, 800, 2000]):
            gif.seek(index)
            assert gif.info["duration"] == milliseconds
            assert np.abs(np.asarray(gif.convert("RGB"), int) - frames[index]).mean() < 3
