"""Search without peeking: run mctx on deals sampled from the observation, and average the results.

pip install ".[jax]"
pyramid evaluate examples.mctx_search:Agent examples.mctx_search:Prior --games 1000

The prior is a fixed rule and a leaf's value is one rollout of it. A network can replace both, in
`evaluate_states`.
"""

from functools import partial

import jax
import jax.numpy as jnp
import mctx
import numpy as np

from pyramid_env.jax_env import make_env

SAMPLE_COUNT, SIMULATION_COUNT = 4, 8  # deals for each decision, and simulations on each deal
BATCH_SIZE = 32  # games in one call, fixed so that JAX compiles once
MAX_ROLLOUT_LENGTH = 100  # with unlimited passes, a rollout may never end
PRIOR_LOGITS = np.append(-0.01 * np.arange(45), -1).astype(np.float32)  # the draw comes last


def evaluate_states(env, states):
    """The prior's logits, and the return of following it to the end of each game."""

    def step_games(carry):
        states, returns, length = carry
        # The logits decrease, so the prior's choice is the lowest legal action.
        actions = jnp.where(states.legal_action_mask, np.arange(46, dtype=np.int8), 45).min(axis=1)
        states = jax.vmap(env.step)(states, actions)
        return states, returns + states.rewards[:, 0], length + 1

    _, returns, _ = jax.lax.while_loop(
        lambda carry: ~carry[0].terminated.all() & (carry[2] < MAX_ROLLOUT_LENGTH),
        step_games,
        (states, jnp.zeros(len(states.terminated)), 0),
    )
    return jnp.where(states.legal_action_mask, PRIOR_LOGITS, -1e9), returns


def expand_nodes(env, params, key, actions, states):
    states = jax.vmap(env.step)(states, actions)
    logits, values = evaluate_states(env, states)
    output = mctx.RecurrentFnOutput(
        reward=states.rewards[:, 0],
        discount=1.0 - states.terminated,
        prior_logits=logits,
        value=values,
    )
    return output, states


@partial(jax.jit, static_argnums=0)
def search_actions(env, observations, masks, key):
    """One tree for each game and sampled deal. The action with the highest mean weight wins."""
    sample_states = jax.vmap(jax.vmap(env.sample_state, (None, 0)), (0, None))
    samples = sample_states(observations, jax.random.split(key, SAMPLE_COUNT))
    roots = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), samples)
    logits, values = evaluate_states(env, roots)
    output = mctx.gumbel_muzero_policy(
        None,
        key,
        mctx.RootFnOutput(prior_logits=logits, value=values, embedding=roots),
        partial(expand_nodes, env),
        SIMULATION_COUNT,
        invalid_actions=~masks.repeat(SAMPLE_COUNT, axis=0),
        max_num_considered_actions=4,
        gumbel_scale=0.0,
    )
    return output.action_weights.reshape(len(masks), SAMPLE_COUNT, -1).mean(axis=1).argmax(axis=1)


class Prior:
    """The search's prior, without the search."""

    view, auto_play = "memory", True

    def __call__(self, observations, masks):
        return np.where(masks, PRIOR_LOGITS, -np.inf).argmax(axis=1)


class Agent:
    view, auto_play = "memory", True

    def __init__(self, rules="classic"):
        self.env = make_env(rules, self.view, reward="cards", auto_play=self.auto_play)

    def __call__(self, observations, masks):
        actions, key = np.empty(len(masks), int), jax.random.key(0)
        for start in range(0, len(masks), BATCH_SIZE):
            indices = np.minimum(start + np.arange(BATCH_SIZE), len(masks) - 1)
            batch = {name: values[indices] for name, values in observations.items()}
            actions[indices] = search_actions(self.env, batch, masks[indices].astype(bool), key)
        return actions
