"""A widget for playing a game by mouse or keyboard."""

from pyramid_agents.session import COMMANDS, Reply, Session
from pyramid_agents.widgets.table import Button, TableWidget, get_position_style
from pyramid_env.cards import parse_card
from pyramid_env.deals.deal import DealLike
from pyramid_env.game import Game
from pyramid_env.render import layout
from pyramid_env.rules import Rules

_LABELS = {"check": "Can I win?", "back": "Back to mistake", "new": "New deal"}


class PlayWidget(TableWidget):
    """Click a pair or a king to remove it. The arguments are those of `Session`."""

    def __init__(
        self,
        deal: DealLike | Game | None = None,
        rules: Rules | str | None = None,
        winnable_only: bool = False,
    ) -> None:
        self.session = Session(deal, rules, winnable_only)
        super().__init__(
            [
                Button(name, _LABELS.get(name, name.title()), name[0], tooltip)
                for name, tooltip in COMMANDS.items()
            ]
        )
        self._show_reply(self.session.get_greeting())

    @property
    def game(self) -> Game:
        """A copy of the current game."""
        return self.session.game.copy()

    def handle_command(self, command: str) -> None:
        card = parse_card(command)
        if card and card.suit:
            self._show_reply(self.session.handle_click(card))
        else:
            self._show_reply(self.session.handle_text(command))

    def _show_reply(self, reply: Reply) -> None:
        game = self.session.game
        # The hotspot of a face-up stock card covers the stock's, so only the button then draws.
        hotspots = [
            _make_hotspot("draw", "stock", layout.STOCK, focusable=False),
            _make_hotspot("draw", "turn the stock", layout.DRAW_BUTTON, focusable=True),
        ]
        selectable = self.session.get_selectable_cards()
        for card, box in layout.get_face_up_boxes(game).items():
            hotspots.append(_make_hotspot(str(card), card.name, box, focusable=card in selectable))
        self._update_view(
            game, reply.marks or {}, self.session.title, reply.text, hotspots=hotspots
        )


def _make_hotspot(command: str, label: str, box: layout.Box, focusable: bool) -> dict[str, object]:
    """A clickable region of the image. The arrow keys visit the `focusable` ones."""
    style = get_position_style(*box)
    return {"command": command, "label": label, "focusable": focusable, "style": style}
