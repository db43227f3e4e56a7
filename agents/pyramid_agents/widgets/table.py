"""The widgets' base class. Python renders the table and holds all state; the page displays it."""

from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from pyramid_env.game import Game
from pyramid_env.render import layout
from pyramid_env.render.notebook import render_figure_html
from pyramid_env.render.picture import (
    Marks,
    encode_png_uri,
    get_text_labels,
    picture,
    render_without_labels,
)
from pyramid_env.render.text import format_pass, format_score

IMAGE_SCALE = 2  # for high-density displays
# Without a kernel, JupyterLab replaces the widget with an error, in the output after its fallback.
_HIDE_ERROR_STYLE = (
    "<style>.jp-OutputArea-child:has(.pyramid-still) + .jp-OutputArea-child:not(:has(.pyramid))"
    " { display: none }</style>"
)
_FALLBACK_NOTICE = "This is a still picture: run the cell to bring it to life."


class Button(NamedTuple):
    """A click, or the `KeyboardEvent.key` named by `key`, makes the page send `command`."""

    command: str
    label: str
    key: str
    tooltip: str


class TableWidget(anywidget.AnyWidget):
    """An image with clickable `hotspots`, above a `timeline`, `buttons` and a message.

    A saved notebook stores no widget, so each is preceded by a fallback: an HTML output with a
    static image, which the live widget hides and keeps up to date.
    """

    _esm = Path(__file__).with_name("table.js")
    _css = Path(__file__).with_name("table.css")
    buttons = traitlets.List[dict[str, str]]().tag(sync=True)
    view = traitlets.Dict().tag(sync=True)  # one trait, so that the page updates atomically

    def __init__(self, buttons: list[Button]) -> None:
        super().__init__(buttons=[button._asdict() for button in buttons])
        self._fallback_handle: DisplayHandle | None = None
        self.on_msg(lambda _, command, __: self.handle_command(command))

    def handle_command(self, command: str) -> None:
        """Respond to the command that the page sent for a click or a key."""
        raise NotImplementedError

    def _update_view(
        self, game: Game, marks: Marks, caption: str, message: str, **extra_fields: Any
    ) -> None:
        css_class = f"pyramid-still-{self.model_id}"
        figure = render_figure_html(picture(game, marks, caption), f"{message} {_FALLBACK_NOTICE}")
        html = f'<div class="pyramid-still {css_class}">{_HIDE_ERROR_STYLE}{figure}</div>'
        self.view = {
            "revision": self.view.get("revision", 0) + 1,  # so that every command changes `view`
            "fallbackClass": css_class,
            "fallback": {"text/html": html, "text/plain": repr(game)},
            "image": encode_png_uri(render_without_labels(game, marks, IMAGE_SCALE)),
            "alt": repr(game),
            "labels": [
                {
                    "text": label.text.partition(" (")[0],  # the counts move to `counters`
                    "style": get_position_style(label.x, label.y)
                    | {"color": label.colour, "background": label.fill or "none"},
                }
                for label in get_text_labels(game, marks)
            ],
            "counters": [
                f"stock {len(game.stock)}",
                f"waste {len(game.waste)}",
                format_pass(game),
                format_score(game),
                *["out of moves"] * game.lost,
            ],
            "caption": caption,
            "message": message,
            **extra_fields,
        }
        if self._fallback_handle:
            self._fallback_handle.update(self.view["fallback"], raw=True)

    def _ipython_display_(self) -> None:
        self._fallback_handle = self._fallback_handle or DisplayHandle()
        self._fallback_handle.display(self.view["fallback"], raw=True)
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data | {"text/plain": ""}, metadata=metadata, raw=True)


def get_position_style(*box: float) -> dict[str, str]:
    """CSS percentages for `box`: x, y, and optionally width and height, in layout pixels."""
    names, totals = ("left", "top", "width", "height"), (layout.WIDTH, layout.TABLE_HEIGHT) * 2
    return {
        name: f"{pixels / total:.2%}"
        for name, pixels, total in zip(names, box, totals, strict=False)
    }
