"""Notebook widgets: play a game, or step through an agent's. They need the `notebooks` extra."""

from pyramid_env.support.errors import require_extra

with require_extra("notebooks"):
    from pyramid_agents.widgets.play import PlayWidget
    from pyramid_agents.widgets.replay import ReplayWidget

__all__ = ["PlayWidget", "ReplayWidget"]
