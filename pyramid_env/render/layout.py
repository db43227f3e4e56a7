"""The position of each element of the table, in pixels at scale 1."""

from functools import cache
from typing import Literal, NamedTuple

from pyramid_env.cards import Card
from pyramid_env.state import GameState

type Target = Card | Literal["draw"]  # what can be clicked or marked

WIDTH, HEIGHT = 640, 512  # video encoders require multiples of 16
CARD_WIDTH, CARD_HEIGHT = 72, 98
COLUMN_STEP, ROW_STEP = 78, 50
FAN_STEP = 32  # between the cards of one draw
MARGIN = 24
BAR_TOP = 444  # the status bar holds the score and the caption
TABLE_HEIGHT = BAR_TOP + 3  # without the status bar, but with the progress line


class Box(NamedTuple):
    x: int
    y: int
    width: int = CARD_WIDTH
    height: int = CARD_HEIGHT

    @property
    def centre_x(self) -> float:
        return self.x + self.width / 2


STOCK = Box(MARGIN, MARGIN)
WASTE = Box(MARGIN + COLUMN_STEP, MARGIN)
DRAW_BUTTON = Box(MARGIN, MARGIN + CARD_HEIGHT + 10, height=24)
LAST_MOVE = Box(WIDTH - MARGIN - CARD_WIDTH, MARGIN)


@cache
def get_pyramid_box(rows: int, row: int, column: int) -> Box:
    """A card's box in a pyramid of `rows` rows, which is centred on the table."""
    x = (WIDTH - CARD_WIDTH) // 2 + COLUMN_STEP * (2 * column - row) // 2
    return Box(x, MARGIN + ROW_STEP * (2 * row + 7 - rows) // 2)


def get_face_up_boxes(game: GameState) -> dict[Card, Box]:
    """The box of each face-up card, in back-to-front order."""
    boxes = {
        card: get_pyramid_box(game.rules.rows, row, column)
        for row, cards in enumerate(game.pyramid)
        for column, card in enumerate(cards)
        if card
    }
    for index, card in enumerate(reversed(game.waste[: game.rules.draw])):
        boxes[card] = Box(WASTE.x + FAN_STEP * index, WASTE.y)
    if game.rules.stock_playable:
        boxes |= dict.fromkeys(game.stock[:1], STOCK)
    return boxes
