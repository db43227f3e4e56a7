"""Pyramid Solitaire: the rules, the deals, an exact solver and Gymnasium environments."""

from pyramid_env.cards import Card
from pyramid_env.deal_files import read_deals, read_games
from pyramid_env.deals.deal import Deal
from pyramid_env.deals.shuffle import TEST_SEEDS, TRAINING_SEEDS, VALIDATION_SEEDS
from pyramid_env.envs.registry import ENV_IDS, TASK_IDS, TASKS
from pyramid_env.envs.wrappers import (
    FlatObservation,
    Flattener,
    MaskInObservation,
    UniformInfo,
    VectorFlatObservation,
    VectorMaskInObservation,
)
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.rules import PRESETS, Rules
from pyramid_env.simulator import Simulator
from pyramid_env.support.errors import IllegalMove, PyramidError

__all__ = [
    "ENV_IDS",
    "PRESETS",
    "TASKS",
    "TASK_IDS",
    "TEST_SEEDS",
    "TRAINING_SEEDS",
    "VALIDATION_SEEDS",
    "Card",
    "Deal",
    "FlatObservation",
    "Flattener",
    "Game",
    "IllegalMove",
    "MaskInObservation",
    "Move",
    "PyramidError",
    "Rules",
    "Simulator",
    "UniformInfo",
    "VectorFlatObservation",
    "VectorMaskInObservation",
    "read_deals",
    "read_games",
]
