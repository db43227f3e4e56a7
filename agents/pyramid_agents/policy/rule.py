"""`rule`: a fixed linear score of the facts, as a baseline for what a network adds to them."""

import numpy as np

from pyramid_agents.policy.decoding import decode_observations
from pyramid_agents.policy.facts.names import MOVE_FACTS
from pyramid_agents.policy.facts.rows import UNIT, compute_fact_rows, get_move_facts, is_hopeless
from pyramid_agents.policy.scoring import ScoringAgent
from pyramid_env.board import ACTION_COUNT, DRAW
from pyramid_env.observation import Observation

WEIGHTS = {"change.hopeless": -10.0, "change.hopeful.easy_pairings": 1.0, "draw": -0.6}


class RuleAgent(ScoringAgent):
    """Avoids hopeless moves, maximizes the easy pairings, and penalizes draws."""

    views = ("memory", "open")

    def _compute_scores(self, observations: Observation) -> np.ndarray:
        rows = compute_fact_rows(decode_observations(observations, self.rules))
        games, actions, facts = get_move_facts(rows)
        scores = np.zeros((len(rows), ACTION_COUNT))
        for name, weight in WEIGHTS.items():
            scores[games, actions] += weight * facts[:, list(MOVE_FACTS).index(name)] / UNIT
        scores[is_hopeless(rows), DRAW] = -100  # the game is lost: take any removal
        return scores
