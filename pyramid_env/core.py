"""The rules of Pyramid as pure compiled functions. All code that plays the game calls these.

A *position* is one int. Bits 0 to 51 are the bitmask of the remaining cards, the next six the
*cursor* (talon cards with a lower index are the waste, the rest the stock), and the next four the
recycle count. A `card` is a bitmask with one bit set. Arguments are not validated here.
"""

from pyramid_env.board import (
    ACTION_PILES,
    COVERS,
    DRAW,
    PILE_MASKS,
    PILE_OF,
    PILES_ACTION,
    ROW_MASKS,
    STOCK,
    WASTE,
    Board,
)
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_bit_length,
    get_highest_bit,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.jit import compile_inline, compile_kernel

CARDS_MASK = (1 << 52) - 1
UNLIMITED = 9  # the number of recycles left when passes are unlimited
REMOVAL_POINTS = 5  # for a pair or a king
ROW_POINTS = (500, 250, 150, 100, 75, 50, 25)  # for emptying each row, from the apex down

# Positions


@compile_inline
def make_position(cards: int, cursor: int, recycle_count: int) -> int:
    return cards | cursor << 52 | recycle_count << 58


@compile_inline
def get_cursor(position: int) -> int:
    return position >> 52 & 63


@compile_inline
def get_recycle_count(position: int) -> int:
    """With unlimited passes it saturates at 1, which records that every card was seen."""
    return position >> 58


@compile_inline
def get_initial_position(board: Board) -> int:
    """The position as dealt: the bitmask of all cards, with a cursor and recycle count of 0."""
    return board.pyramid | board.talon


# The pyramid


@compile_inline
def get_covered_masks(board: Board, position: int) -> tuple[int, int]:
    """The bitmasks of the card indices that are covered on the left, and on the right."""
    cards = position & board.pyramid
    left = right = 0
    for row in range(1, 7):
        # A card's index is `row` greater than that of the card whose left side it covers.
        left |= (cards & ROW_MASKS[row]) >> row & ROW_MASKS[row - 1]
        right |= (cards & ROW_MASKS[row]) >> row + 1 & ROW_MASKS[row - 1]
    return left, right


@compile_inline
def get_free_cards(board: Board, position: int) -> int:
    """The pyramid cards that nothing covers."""
    left, right = get_covered_masks(board, position)
    return position & board.pyramid & ~(left | right)


@compile_inline
def get_half_covered_cards(board: Board, position: int) -> int:
    """The pyramid cards that have exactly one covering card, which is itself free."""
    left, right = get_covered_masks(board, position)
    free_left, free_right = get_covered_masks(board, get_free_cards(board, position))
    return position & (free_left & ~right | free_right & ~left)


@compile_inline
def get_covering_cards(board: Board, position: int, card_index: int) -> int:
    """The remaining cards that directly cover `card_index`."""
    return position & board.pyramid & COVERS[card_index]


# The stock and the waste


@compile_inline
def get_waste(board: Board, position: int) -> int:
    return position & board.talon & get_mask_below(get_cursor(position))


@compile_inline
def get_stock(board: Board, position: int) -> int:
    return position & board.talon & ~get_mask_below(get_cursor(position))


@compile_inline
def get_cards_before(cards: int, card: int) -> int:
    """Those of `cards` that were dealt before `card`."""
    return cards & card - 1


@compile_inline
def get_cards_after(cards: int, card: int) -> int:
    """Those of `cards` that were dealt after `card`."""
    return cards & ~(2 * card - 1)


@compile_inline
def get_waste_top(board: Board, position: int) -> int:
    return get_highest_bit(get_waste(board, position))


@compile_inline
def get_stock_top(board: Board, position: int) -> int:
    """The stock's top card if `board.stock_playable`, else 0."""
    return get_lowest_bit(get_stock(board, position)) if board.stock_playable else 0


@compile_inline
def get_unseen_cards(board: Board, position: int) -> int:
    """The cards that the player has never seen."""
    return (
        0
        if get_recycle_count(position)
        else get_stock(board, position) ^ get_stock_top(board, position)
    )


@compile_inline
def get_recycles_left(board: Board, position: int) -> int:
    return board.passes - 1 - get_recycle_count(position) if board.passes else UNLIMITED


@compile_inline
def can_draw(board: Board, position: int) -> bool:
    """Whether the stock has a card, or the waste can be recycled."""
    if get_stock(board, position):
        return True
    return position & board.talon != 0 and get_recycles_left(board, position) > 0


@compile_inline
def apply_draw(board: Board, position: int) -> int:
    """Draw `board.draw` cards, or recycle the waste if the stock is empty."""
    cards, recycle_count = position & CARDS_MASK, get_recycle_count(position)
    stock = get_stock(board, position)
    if not stock:
        return make_position(cards, 0, recycle_count + 1 if board.passes else 1)
    drawn = get_lowest_bit(stock)
    for _ in range(board.draw - 1):
        drawn |= get_lowest_bit(stock ^ drawn)
    return make_position(cards, get_bit_length(drawn), recycle_count)


@compile_inline
def count_draws(board: Board, cards: int) -> int:
    """The number of draws that move all of `cards` to the waste."""
    return (count_set_bits(cards) + board.draw - 1) // board.draw


@compile_inline
def count_draws_ahead(board: Board, position: int) -> int:
    """The number of draws in the rest of this pass, plus one more pass if the rules allow it.

    Without a removal, any later pass would repeat the same top cards.
    """
    draws, talon = count_draws(board, get_stock(board, position)), position & board.talon
    if talon and get_recycles_left(board, position):
        draws += 1 + count_draws(board, talon)
    return draws


# Removals. `position ^ cards` is the position with `cards` removed.


@compile_inline
def get_kings(board: Board) -> int:
    """The cards whose rank is `board.target`, which are removed singly."""
    return board.of_rank[board.target]


@compile_inline
def get_partners(board: Board, card_index: int) -> int:
    """The cards, removed or not, whose rank sums to the target with that of `card_index`."""
    return board.of_rank[board.target - board.ranks[card_index]] & ~(1 << card_index)


@compile_inline
def get_partner_mask(board: Board, cards: int) -> int:
    """The union of the partners of `cards`."""
    result = 0
    while cards:
        result |= get_partners(board, count_trailing_zeros(cards))
        cards ^= get_lowest_bit(cards)
    return result


@compile_inline
def get_talon_tops(board: Board, position: int) -> int:
    return get_waste_top(board, position) | get_stock_top(board, position)


@compile_inline
def get_playable_cards(board: Board, position: int) -> int:
    """The free pyramid cards and the face-up top cards of the talon."""
    return get_free_cards(board, position) | get_talon_tops(board, position)


@compile_inline
def get_overlap_cards(board: Board, position: int) -> int:
    """The covered cards that the `overlap` rule pairs with their only covering card."""
    result = 0
    cards = get_half_covered_cards(board, position) if board.overlap else 0
    while cards:
        if get_partners(board, count_trailing_zeros(cards)) & get_covering_cards(
            board, position, count_trailing_zeros(cards)
        ):
            result |= get_lowest_bit(cards)
        cards ^= get_lowest_bit(cards)
    return result


@compile_inline
def get_removable_mask(board: Board, free: int) -> int:
    """The kings and the partners of the `free` cards. A draw does not change this mask."""
    return get_partner_mask(board, free) | get_kings(board)


@compile_inline
def _can_remove_from_talon(board: Board, position: int, removable: int) -> bool:
    tops = get_talon_tops(board, position)
    return tops & removable != 0 or (
        board.stock_playable and tops & get_partner_mask(board, get_lowest_bit(tops)) != 0
    )


@compile_inline
def _can_remove(board: Board, position: int, free: int, removable: int) -> bool:
    in_pyramid = free & removable | get_overlap_cards(board, position)
    return in_pyramid != 0 or _can_remove_from_talon(board, position, removable)


# Actions


@compile_inline
def get_pile(board: Board, position: int, card_index: int) -> int:
    if board.pyramid >> card_index & 1:
        return PILE_OF[card_index]
    return WASTE if card_index < get_cursor(position) else STOCK


@compile_inline
def get_pile_end(board: Board, position: int, pile: int) -> int:
    """The card that an action removes from `pile`."""
    if pile < WASTE:
        return get_highest_bit(position & board.pyramid & PILE_MASKS[pile])
    return get_waste_top(board, position) if pile == WASTE else get_stock_top(board, position)


@compile_inline
def encode_removal(board: Board, position: int, cards: int) -> int:
    """The action that removes `cards`, a pair or a king."""
    first, second = count_trailing_zeros(cards), get_bit_length(cards) - 1
    return PILES_ACTION[get_pile(board, position, first), get_pile(board, position, second)]


@compile_inline
def decode_removal(board: Board, position: int, action: int) -> int:
    """The cards that the legal `action` removes; 0 for a draw."""
    if action == DRAW:
        return 0
    first = get_pile_end(board, position, ACTION_PILES[action, 0])
    if first & get_kings(board):
        return first
    # If the action names one pile twice, the second card is the one under the first.
    return first | get_pile_end(board, position ^ first, ACTION_PILES[action, 1])


@compile_inline
def _compute_legal_actions(board: Board, position: int, free: int, removable: int) -> int:
    actions, tops = can_draw(board, position) << DRAW, get_talon_tops(board, position)
    cards = (free | tops) & (removable | get_partner_mask(board, tops))
    while cards:
        card = get_lowest_bit(cards)
        cards ^= card
        partners = (
            card
            if card & get_kings(board)
            else cards & get_partners(board, count_trailing_zeros(card))
        )
        while partners:
            actions |= 1 << encode_removal(board, position, card | get_lowest_bit(partners))
            partners ^= get_lowest_bit(partners)
    cards = get_overlap_cards(board, position)
    while cards:
        cover = get_covering_cards(board, position, count_trailing_zeros(cards))
        actions |= 1 << encode_removal(board, position, get_lowest_bit(cards) | cover)
        cards ^= get_lowest_bit(cards)
    return actions


@compile_kernel
def get_legal_actions(board: Board, position: int) -> int:
    """The bitmask of the actions that the rules allow."""
    free = get_free_cards(board, position)
    return _compute_legal_actions(board, position, free, get_removable_mask(board, free))


@compile_inline
def apply_action(board: Board, position: int, action: int) -> int:
    """The position after a legal action."""
    if action == DRAW:
        return apply_draw(board, position)
    return position ^ decode_removal(board, position, action)


@compile_inline
def get_forced_action(board: Board, position: int, actions: int) -> int:
    """The forced action among the legal `actions` of an unfinished game, or -1 if there is none.

    An action is forced if it is the only one, or removes a king. With `board.draw > 1` a king in
    the talon is not forced, since removing it regroups the draws.
    """
    cards = (
        get_playable_cards(board, position) if board.draw == 1 else get_free_cards(board, position)
    )
    if cards & get_kings(board):
        return encode_removal(board, position, get_lowest_bit(cards & get_kings(board)))
    return count_trailing_zeros(actions) if count_set_bits(actions) == 1 else -1


# Score and termination


@compile_inline
def count_cleared(board: Board, position: int) -> int:
    """The number of cards of `board.goal` that have been removed."""
    return count_set_bits(board.goal & ~position)


@compile_inline
def compute_score(board: Board, position: int) -> int:
    """The points for the removals made and the rows emptied."""
    removed = get_initial_position(board) & ~position
    points = REMOVAL_POINTS * (
        count_set_bits(removed) + count_set_bits(removed & get_kings(board)) >> 1
    )
    for row in range(board.rows):
        points += 0 if position & ROW_MASKS[row] else ROW_POINTS[row]
    return points


@compile_inline
def is_won(board: Board, position: int) -> bool:
    return position & board.goal == 0


@compile_inline
def _can_remove_after_draws(board: Board, position: int, removable: int) -> bool:
    # With one card per draw, every upcoming card becomes the top card at some point.
    upcoming = (
        position & board.talon if get_recycles_left(board, position) else get_stock(board, position)
    )
    if board.draw == 1 and upcoming & removable:
        return True
    for _ in range(count_draws_ahead(board, position)):
        position = apply_draw(board, position)
        if _can_remove_from_talon(board, position, removable):
            return True
    return False


@compile_inline
def compute_live_actions(board: Board, position: int, free: int, removable: int) -> int:
    """`get_live_actions`, for a caller that caches `free` and `removable` between draws."""
    if is_won(board, position):
        return 0
    if _can_remove(board, position, free, removable):
        return _compute_legal_actions(board, position, free, removable)
    # Ending the game before every card is seen would leak information about the unseen cards.
    can_continue = get_unseen_cards(board, position) != 0 or _can_remove_after_draws(
        board, position, removable
    )
    return can_continue << DRAW


@compile_kernel
def get_live_actions(board: Board, position: int) -> int:
    """The bitmask of the legal actions, or 0 once the game is won or lost."""
    free = get_free_cards(board, position)
    return compute_live_actions(board, position, free, get_removable_mask(board, free))


@compile_inline
def is_lost(board: Board, position: int) -> bool:
    """Whether every card has been seen, and no sequence of draws leads to another removal."""
    return get_live_actions(board, position) == 0 and not is_won(board, position)
