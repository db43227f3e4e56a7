"""The weights that `start_from` names."""

import os

from pyramid_agents.built_in import find_weights_file
from pyramid_agents.policy.agent import SHIPPED, read_shipped_weights
from pyramid_agents.policy.weights import Weights, read_weights
from pyramid_env.support.errors import PyramidError
from pyramid_training.learning.settings import Settings


def read_start_weights(settings: Settings) -> Weights:
    """A shipped agent gives its weights for `settings.rules`."""
    name, shipped_names = str(settings.start_from), sorted(each.name for each in SHIPPED.iterdir())
    if name in shipped_names:
        return read_shipped_weights(name, settings.rules)
    if not os.path.exists(name):
        raise PyramidError(
            f"start_from={name} must be {', '.join(shipped_names)}, a run or a weights file"
        )
    return read_weights(find_weights_file(name))
