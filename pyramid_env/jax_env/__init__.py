"""The game as pure JAX functions, with Pgx's conventions. `docs/jax.md` is the manual."""

from pyramid_env.jax_env.env import Env, State, make_env

__all__ = ["Env", "State", "make_env"]
