import hashlib
import itertools

import numpy as np
import pytest

from pyramid_env import TEST_SEEDS, TRAINING_SEEDS, VALIDATION_SEEDS, Card, Deal, PyramidError


def compute_reference_shuffle(seed, size):
    """Fisher-Yates on SplitMix64, as docs/rules.md gives it, in Python's own integers."""

    def mix_word(word):
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    words = (
        mix_word(n % 2**64) % 2**63 for n in itertools.count(mix_word(seed), 0x9E3779B97F4A7C15)
    )
    next(words)
    deck = [rank + suit for rank in "A23456789TJQK" for suit in "cdhs"][:size]
    for left in range(size, 1, -1):
        other = next(word % left for word in words if word < 2**63 - 2**63 % left)
        deck[left - 1], deck[other] = deck[other], deck[left - 1]
    return " ".join(deck)


@pytest.mark.parametrize("target", range(10, 14))
@pytest.mark.parametrize("seed", [0, 1, 999_999, 2**32, 2**63 - 1])
def test_a_seed_gives_the_documented_shuffle(seed, target):
    assert str(Deal.from_seed(seed, f"target={target}")) == compute_reference_shuffle(
        seed, 4 * target
    )


def test_seeded_deals_are_frozen():
    assert str(Deal.from_seed(0)) == (
        "2h Ah 3c Qc Qs Ad 7h 3d 6h Ac 5h Kd 4d Td Kh Jh 7c Qh 8c 2c 6c Th 4s 4h Kc Tc "
        "Ts 2d 7d 3h Qd Jc 3s 5c Jd 6d 9d 2s 9h 9s 6s 5s 8h 8s Ks As 9c Js 5d 8d 4c 7s"
    )
    text = "\n".join(str(Deal.from_seed(seed)) for seed in range(1000))
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "9a04749f915dba72"


def test_only_the_size_of_the_deck_changes_a_seeds_deal():
    assert Deal.from_seed(7, "tut,rows=3") == Deal.from_seed(np.uint8(7), "strict")


def test_neighbouring_seeds_give_unbiased_and_unrelated_deals():
    code = {card: n for n, card in enumerate(sorted(Deal.from_seed(0).cards))}
    decks = np.array([[code[card] for card in Deal.from_seed(s).cards] for s in range(10_000)])

    def compute_z_score(first, second, cells):
        """How many standard deviations chi-squared lies from its mean, for `cells` even chances."""
        counts = np.bincount((first * 52 + second).ravel())
        counts = counts[counts > 0]
        assert len(counts) == cells
        return (((counts - counts.mean()) ** 2 / counts.mean()).sum() - cells) / (2 * cells) ** 0.5

    assert abs(compute_z_score(decks, np.arange(52), 52 * 52)) < 4  # a card and its index
    assert abs(compute_z_score(decks[:, 1:], decks[:, :-1], 52 * 51)) < 4  # a card and the next
    assert abs(compute_z_score(decks[1:], decks[:-1], 52 * 52)) < 4  # a seed and the next


def test_the_seed_pools_are_apart():
    assert (range(10**6), range(10**6, 2 * 10**6), range(2**32, 2**63)) == (
        TEST_SEEDS,
        VALIDATION_SEEDS,
        TRAINING_SEEDS,
    )


@pytest.mark.parametrize("seed", [-1, 2**63, 10**5000, 1.0, True, "1", None], ids=type)
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(PyramidError, match="seed must be an integer from 0 to"):
        Deal.from_seed(seed)


def test_a_deal_reads_back_from_its_text():
    deal = Deal.from_seed(3, "pair10")
    assert Deal.parse(str(deal), "pair10") == deal


CARDS = Deal.from_seed(0).cards


@pytest.mark.parametrize(
    "cards",
    [
        (),
        None,
        7,
        CARDS[1:],
        CARDS[:1] + CARDS[:-1],
        [tuple(card) for card in CARDS],
        [Card(99, "c"), *CARDS[1:]],
        [Card([1], "c"), *CARDS[1:]],
        str(Deal(CARDS)),
    ],
    ids=range(9),
)
def test_a_deal_must_be_a_whole_deck(cards):
    with pytest.raises(PyramidError, match="each Card of a deck once"):
        Deal(cards)


def test_a_deal_for_another_deck_is_refused():
    with pytest.raises(PyramidError, match=r"40 cards.*target=10"):
        Deal.resolve(Deal.from_seed(0, "pair10"), "classic")


@pytest.mark.parametrize("text", ["Td", "td", "10D", "10♦", "T♢", "10♦\ufe0f", " Td "])
def test_a_card_reads_as_people_type_it(text):
    assert Card.parse(text) == Card(10, "d")


@pytest.mark.parametrize("text", ["", "T", "0d", "14d", "Tx", "Td Th", None, 10])
def test_anything_else_is_not_a_card(text):
    with pytest.raises(PyramidError, match="is not a card"):
        Card.parse(text)
