"""Every fact, as a record field with its description. Stored weights depend on their order.

Each is scaled to about unit size, and times are in passes. A *pairing* gives each pyramid card of
a *family* (a rank and its partner rank) a distinct partner. *Slack* is the time before a deadline.
"""

from typing import Annotated, Protocol

import numpy as np


class TimeFacts(Protocol):
    margin: Annotated[float, "the slack of each family's best pairing, summed"]
    tight_families: Annotated[float, "families with exactly one pairing that is in time"]
    late: Annotated[float, "some family has no pairing that is in time"]
    least_margin: Annotated[float, "the slack of the family that has least"]
    timely_pairings: Annotated[float, "the log of the number of joint pairings that are in time"]
    easy_pairings: Annotated[float, "the same, with each pairing weighted by its slack"]
    scarcest_family: Annotated[float, "the log of that weight for the family that has least"]
    apex_margin: Annotated[float, "the time left after the apex's earliest exit"]
    likely_apex_margin: Annotated[float, "the time left after its likely exit"]
    earliest_waits: Annotated[float, "the minimum waits of the pyramid cards, summed"]
    likely_waits: Annotated[float, "their expected waits, summed"]
    deadlines: Annotated[float, "how long before the end each must go, summed"]
    lateness: Annotated[float, "how near their likely exits are to their deadlines, or past them"]
    ready_now: Annotated[float, "pyramid cards that can go without a draw"]
    ready_this_pass: Annotated[float, "those that can go in this pass"]
    ready_next_pass: Annotated[float, "those that can go by the end of the next"]
    urgent: Annotated[float, "those with under half a pass of slack"]
    one_partner: Annotated[float, "those with exactly one partner that is in time"]
    pyramid_partners_only: Annotated[float, "those with timely partners only in the pyramid"]
    free_slack: Annotated[float, "the slack of the free cards, summed"]
    top_wanted: Annotated[float, "the chance that the waste's top card pairs with a pyramid card"]
    top_wanted_now: Annotated[float, "the same, with one that can be freed before a draw"]
    top_nearness: Annotated[float, "how few cards lie on the nearest such partner"]
    top_saving: Annotated[float, "how long those partners would otherwise wait"]


class SummaryFacts(Protocol):
    hopeless: Annotated[float, "some family has no pairing, so the game is lost"]
    draws_needed: Annotated[float, "the fewest talon cards that the pairings use"]
    pairings: Annotated[float, "the log of the number of joint pairings of all families"]
    pyramid_cards: Annotated[float, "cards left in the pyramid"]
    talon_cards: Annotated[float, "cards left in the stock and waste"]
    free_cards: Annotated[float, "pyramid cards that nothing covers"]
    waiting: Annotated[float, "the cards that must go before each pyramid card is free, summed"]
    cautious: Annotated[TimeFacts, "if each talon card is playable once per pass"]
    hopeful: Annotated[TimeFacts, "if covered waste cards can be uncovered"]


class ClockFacts(Protocol):
    time_left: Annotated[float, "until the end of the last pass"]
    time_in_pass: Annotated[float, "the elapsed fraction of this pass"]
    last_pass: Annotated[float, "no recycle is left"]
    last_two_passes: Annotated[float, "at most one is left"]
    any_unseen: Annotated[float, "some card has not been seen"]
    unseen_cards: Annotated[float, "how many"]


class CardFacts(Protocol):
    rivals_in_pyramid: Annotated[float, "the other cards of its rank in the pyramid"]
    rivals_in_talon: Annotated[float, "those in the stock and waste"]
    playable_rivals: Annotated[float, "those that are playable"]
    pyramid_chance: Annotated[float, "the forecast's chance that it pairs with a pyramid card"]
    holds_up: Annotated[float, "how many cards it covers, directly or transitively"]
    due: Annotated[float, "how soon it must go"]


class MoveFacts(Protocol):
    draw: Annotated[float, "the move turns the stock"]
    recycle: Annotated[float, "it turns the waste over"]
    king: Annotated[float, "it removes a king"]
    from_pyramid: Annotated[float, "how many pyramid cards it removes"]
    from_waste: Annotated[float, "it removes the waste's top card"]
    from_stock: Annotated[float, "it removes the stock's top card"]
    frees: Annotated[float, "how many cards it frees"]
    pair_chance: Annotated[float, "the forecast's chance that its two cards are paired"]
    upper: Annotated[CardFacts, "of the move's card that was dealt first"]
    lower: Annotated[CardFacts, "of the one dealt last"]


def _make_dtype(facts: type) -> np.dtype:
    """Nested float64 fields. Viewed as flat floats, they are in `_describe_facts` order."""
    if facts is float:
        return np.dtype(np.float64)
    hints = facts.__annotations__.items()
    return np.dtype([(name, _make_dtype(hint.__origin__)) for name, hint in hints])


def _describe_facts(facts: type, prefix: str = "", context: str = "") -> dict[str, str]:
    """The description of each fact in the record class `facts`, by its dotted name."""
    descriptions = {}
    for name, hint in facts.__annotations__.items():
        text = context + hint.__metadata__[0]
        if hint.__origin__ is float:
            descriptions[prefix + name] = text
        else:
            descriptions |= _describe_facts(hint.__origin__, f"{prefix}{name}.", f"{text}: ")
    return descriptions


SUMMARY_RECORD, CLOCK_RECORD, MOVE_RECORD = map(_make_dtype, (SummaryFacts, ClockFacts, MoveFacts))
CHANGE_FACTS = _describe_facts(SummaryFacts, "change.", "how the move changes this: ")
POSITION_FACTS = _describe_facts(SummaryFacts) | _describe_facts(ClockFacts)
MOVE_FACTS = CHANGE_FACTS | _describe_facts(MoveFacts)
