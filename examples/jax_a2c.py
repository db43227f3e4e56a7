"""Train an actor-critic under several seeds at once: the whole run is one `jit` of one `vmap`.

pip install ".[jax]"
python examples/jax_a2c.py 1000000
pyramid evaluate examples.jax_a2c:Agent greedy
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pyramid_env.jax_env import make_env

WEIGHTS_PATH = Path("runs/jax_a2c.npz")
OBSERVATION_KEYS = ["pyramid", "waste", "stock", "unseen", "recycles"]  # in a row's order
SEED_COUNT, GAME_COUNT, ROLLOUT_LENGTH, DISCOUNT = 3, 128, 8, 0.9

env, optimizer = make_env("classic", reward="cards"), optax.adam(1e-3)


def apply_network(weights, rows, masks):
    """The masked log-probabilities and the value. Each of a row's 90 entries is below 15."""
    inputs = jax.nn.one_hot(rows, 15).reshape(*rows.shape[:-1], -1)
    outputs = jnp.tanh(inputs @ weights["hidden"]) @ weights["output"] + weights["bias"]
    return jax.nn.log_softmax(jnp.where(masks, outputs[..., :46], -1e9)), outputs[..., 46]


def compute_loss(weights, rows, masks, actions, returns):
    log_probs, values = apply_network(weights, rows, masks)
    advantages = returns - values
    action_log_probs = jnp.take_along_axis(log_probs, actions[..., None], axis=-1)[..., 0]
    return jnp.mean(advantages**2 - action_log_probs * jax.lax.stop_gradient(advantages))


def run_update(carry, key):
    """Collect one rollout and take one gradient step. Also returns the mean reward per step."""
    weights, optimizer_state, states = carry

    def step_games(states, key):
        action_key, deal_key = jax.random.split(key)
        inputs = states.observation, states.legal_action_mask
        actions = jax.random.categorical(action_key, apply_network(weights, *inputs)[0])
        deal_keys = jax.random.split(deal_key, GAME_COUNT)
        states = jax.vmap(env.step_and_reset)(states, actions, deal_keys)
        return states, (inputs, actions, (states.rewards[:, 0], states.terminated))

    def accumulate_returns(next_returns, outcome):
        rewards, terminated = outcome
        returns = rewards + DISCOUNT * next_returns * ~terminated
        return returns, returns

    keys = jax.random.split(key, ROLLOUT_LENGTH)
    states, (inputs, actions, outcomes) = jax.lax.scan(step_games, states, keys)
    _, last_values = apply_network(weights, states.observation, states.legal_action_mask)
    _, returns = jax.lax.scan(accumulate_returns, last_values, outcomes, reverse=True)
    gradients = jax.grad(compute_loss)(weights, *inputs, actions, returns)
    updates, optimizer_state = optimizer.update(gradients, optimizer_state)
    return (optax.apply_updates(weights, updates), optimizer_state, states), outcomes[0].mean()


def train_seed(seed, update_count):
    """One run, as a pure function of its seed. Returns the weights and the learning curve."""
    hidden_key, output_key, deal_key, update_key = jax.random.split(jax.random.key(seed), 4)
    weights = {
        "hidden": 0.05 * jax.random.normal(hidden_key, (90 * 15, 64)),
        "output": 0.01 * jax.random.normal(output_key, (64, 47)),
        "bias": jnp.zeros(47),
    }
    states = jax.vmap(env.init)(jax.random.split(deal_key, GAME_COUNT))
    carry = weights, optimizer.init(weights), states
    carry, rewards = jax.lax.scan(run_update, carry, jax.random.split(update_key, update_count))
    return carry[0], rewards


def train_all_seeds(step_count):
    update_count = max(step_count // (GAME_COUNT * ROLLOUT_LENGTH), 1)
    train_seeds = jax.jit(jax.vmap(lambda seed: train_seed(seed, update_count)))
    weights, rewards = jax.device_get(train_seeds(jnp.arange(SEED_COUNT)))
    for seed, curve in enumerate(rewards):
        print(f"seed {seed}: reward per step: {curve[:10].mean():.4f} -> {curve[-10:].mean():.4f}")
    WEIGHTS_PATH.parent.mkdir(exist_ok=True)
    np.savez(WEIGHTS_PATH, **weights)


class Agent:
    """The policy of one training seed."""

    def __init__(self, training_seed=0):
        self.weights = {name: stack[training_seed] for name, stack in np.load(WEIGHTS_PATH).items()}
        self.apply_network = jax.jit(apply_network)

    def __call__(self, observations, masks):
        rows = np.hstack([observations[key] for key in OBSERVATION_KEYS])
        # JAX compiles once for each batch size, so round it up to a power of two.
        indices = np.arange(1 << (len(masks) - 1).bit_length()) % len(masks)
        log_probs, _ = self.apply_network(self.weights, rows[indices], masks[indices])
        return np.asarray(log_probs).argmax(axis=1)[: len(masks)]


if __name__ == "__main__":
    train_all_seeds(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
