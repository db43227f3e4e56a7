"""The text for a player that explains each cause of a loss."""

from collections.abc import Iterable

from pyramid_env.board import COVERED_BY, COVERING
from pyramid_env.cards import Card, format_rank
from pyramid_env.game import Game
from pyramid_env.solver.reasons.locks import Lock
from pyramid_env.support.bits import list_set_bits

_RANK_NAMES = {1: "ace", 11: "jack", 12: "queen"}

STOCK_TEXT = (
    "No number of passes would win: the cards could be paired off if the whole stock were within "
    "reach, but the draws never bring them up in an order that works."
)
UNDECIDED_TEXT = (
    "No line of play wins. The time limit came before it was known whether more passes would."
)


def list_cards(game: Game, mask: int) -> tuple[Card, ...]:
    return tuple(game.deal.cards[index] for index in list_set_bits(mask))


def describe_lock(game: Game, lock: Lock) -> str:
    needy = list_cards(game, lock.needy)
    rank = game.rules.target - needy[0].rank
    same_rank, plural = rank == needy[0].rank, len(needy) > 1
    pronoun = "it" if not plural else "them both" if len(needy) == 2 else "them all"
    under = over = lock.blocked_partners
    for index in list_set_bits(lock.needy):
        under, over = under & int(COVERED_BY[index]), over & int(COVERING[index])
    sides = {
        f"under {pronoun}": list_cards(game, under),
        f"on top of {pronoun}": list_cards(game, over),
        "between them": list_cards(game, lock.blocked_partners & ~under & ~over),
    }
    sides = {side: cards for side, cards in sides.items() if cards}
    verb = "each need" if plural else "needs"
    requirement = f"The {_join_names(needy)} {verb} {_format_with_article(rank)}"
    overlap = ""
    if game.rules.overlap:
        overlap = " Overlap is no help: no such pair rests one directly on the other."
    if not plural and len(sides) == 1:
        quantifier = f"every {'other ' * same_rank}{_get_rank_name(rank)} left"
        return f"{requirement}, and {quantifier} lies {next(iter(sides))}.{overlap}"
    reasons = ["they lie one under another"] if same_rank and plural else []
    for side, cards in sides.items():
        reasons.append(f"the {_join_names(cards)} lie{'s' * (len(cards) == 1)} {side}")
    possible = list_cards(game, lock.possible_partners)
    subject = f"only the {_join_names(possible)}" if possible else "none"
    whom = "any of them" if len(needy) > 2 else "either" if plural else "it"
    return f"{requirement}, and {subject} can reach {whom}: {'; '.join(reasons)}.{overlap}"


def describe_surplus(game: Game, needy: tuple[Card, ...], partners: tuple[Card, ...]) -> str:
    rank = game.rules.target - needy[0].rank
    available = f"only the {_join_names(partners)}" if partners else "none"
    return (
        f"The {_join_names(needy)} in the stock or waste {'each need' if needy[1:] else 'needs'} "
        f"{_format_with_article(rank)} from the pyramid, since two stock cards never show "
        f"together, and the pyramid has {available}."
    )


def describe_deadlock(deadlock: tuple[Card, ...], choices: dict[Card, tuple[Card, ...]]) -> str:
    prefix = "The pairs can't be ordered, whatever the stock does:"
    if not deadlock:
        return f"{prefix} every way of clearing the pyramid leaves a stock card with no partner."
    limits = "; ".join(
        f"the {card.name} {'' if index else 'can pair '}only with the {_join_names(partners, 'or')}"
        for index, (card, partners) in enumerate(choices.items())
    )
    return (
        f"{prefix} the {_join_names(sorted(deadlock))} lock each other. Of these, {limits}. "
        "However they are paired, some pair must wait for another that is waiting for it."
    )


def describe_pass_limit(allowed: int, needed: int | None, losing_limit: int) -> str:
    requirement = f"{needed} would do"
    if needed is None:
        requirement = f"unlimited passes would do, and it takes more than {losing_limit}"
    return f"The passes run out: the rules give {allowed}, and {requirement}."


def _join_names(cards: Iterable[Card], conjunction: str = "and") -> str:
    *others, last = (card.name for card in cards)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _get_rank_name(rank: int) -> str:
    return _RANK_NAMES.get(rank, format_rank(rank))


def _format_with_article(rank: int) -> str:
    return f"{'an' if rank in (1, 8) else 'a'} {_get_rank_name(rank)}"
