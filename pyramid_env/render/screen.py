"""The environments' `render()`, for each render mode."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyramid_env.render.text import format_table
from pyramid_env.state import GameState

_MAX_WINDOW_GAMES = 4


class Screen:
    """Holds no pygame objects, so that an environment with a window can be copied."""

    def __init__(self, mode: str | None, fps: int) -> None:
        self.mode, self.fps = mode, fps
        self._last_frame_time: float | None = None

    def render(self, games: Sequence[GameState]) -> tuple[Any, ...]:
        """One frame for each game. The `human` mode shows them in a window, and returns Nones."""
        if self.mode == "ansi":
            return tuple(map(format_table, games))
        from pyramid_env.render.picture import render_frame

        if self.mode == "rgb_array":
            return tuple(map(render_frame, games))
        self._show_frames([render_frame(game) for game in games[:_MAX_WINDOW_GAMES]])
        return (None,) * len(games)

    def close(self) -> None:
        if self._last_frame_time is not None:
            import pygame

            pygame.display.quit()
            self._last_frame_time = None

    def _show_frames(self, frames: list[np.ndarray]) -> None:
        """Tile `frames` in the window, two to a row, no faster than `fps`."""
        import pygame

        height, width, _ = frames[0].shape
        size = (width * min(len(frames), 2), height * ((len(frames) + 1) // 2))
        window = pygame.display.get_surface()
        if window is None or window.get_size() != size:
            pygame.display.set_caption("Pyramid")
            window = pygame.display.set_mode(size)
        for index, frame in enumerate(frames):
            corner = (index % 2 * width, index // 2 * height)
            window.blit(pygame.image.frombuffer(frame.data, (width, height), "RGB"), corner)
        if self._last_frame_time is not None:
            time.sleep(max(0, self._last_frame_time + 1 / self.fps - time.monotonic()))
        pygame.event.pump()
        pygame.display.flip()
        self._last_frame_time = time.monotonic()
