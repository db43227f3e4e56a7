"""`Env` and `State`: argument checks around one XLA custom call."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.states import STATE_BYTES
from pyramid_env.jax_env import call, ffi
from pyramid_env.jax_env.cpu_handler import compile_cpu_handler
from pyramid_env.jax_env.cuda_handler import handle_cuda_call
from pyramid_env.jax_env.step_cache import CACHE_WORDS
from pyramid_env.observation import HIDDEN, get_column_slices, get_row_size, split_rows
from pyramid_env.rules import Rules
from pyramid_env.simulator import Simulator
from pyramid_env.support.errors import PyramidError, format_value, require_extra
from pyramid_env.support.jit import JIT_DISABLED

with require_extra("jax"):
    import jax
    import jax.numpy as jnp

_CACHE_SHAPE = (8 * CACHE_WORDS,)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """One game, as a pytree with Pgx's fields.

    Attributes:
        data: uint8 (64,), the game as `Simulator` takes it. It includes the unseen cards.
        observation: int16 `observation_shape`: pyramid, waste, stock, unseen and recycles.
        legal_action_mask: bool (46,).
        rewards: float32 (1,), the last step's reward.
        terminated: bool, whether the game is over.
        truncated, current_player: always False and 0.
    """

    data: jax.Array  # uint8 (64,): a state of `Simulator`, which includes the unseen cards
    _cache: jax.Array  # uint8 (32,): see `step_cache`
    observation: jax.Array  # int16 (row size,): pyramid, waste, stock, unseen and recycles
    legal_action_mask: jax.Array  # bool (46,); a finished game allows only the draw
    rewards: jax.Array  # float32 (1,): the last step's reward, by player
    terminated: jax.Array  # bool ()
    truncated: jax.Array  # bool (): False, since there is no step limit
    current_player: jax.Array  # int32 (): 0

    def replace(self, **changes: Any) -> State:
        return replace(self, **changes)


@dataclass(frozen=True)
class Env:
    """Pure functions of one game, from `make_env`. It can be a static argument of `jit`."""

    rules: Rules
    view: str
    reward: str
    auto_play: bool
    _settings: int = field(repr=False)

    num_actions = ACTION_COUNT
    num_players = 1

    @property
    def observation_shape(self) -> tuple[int]:
        """`(90,)` under `classic`. `num_actions` is 46, and `num_players` 1."""
        return (get_row_size(self.rules),)

    def init(self, key: jax.Array) -> State:
        """The first state of a uniformly random training deal."""
        return self._run_operation(call.INIT, None, _convert_key(key))

    def step(self, state: State, action: Any, key: jax.Array | None = None) -> State:
        """The state after `action`, any integer. `key` is unused, as in Pgx's deterministic games.

        A finished game, a masked action and one outside 0 to 45 change nothing, with reward 0.
        """
        return self._run_operation(call.STEP, state, *_get_buffers(state), _convert_action(action))

    def step_and_reset(self, state: State, action: Any, key: jax.Array) -> State:
        """`step`, but a game that ends becomes `init(key)`, with its `rewards` and `terminated`."""
        operands = *_get_buffers(state), _convert_action(action), _convert_key(key)
        return self._run_operation(call.STEP_AND_RESET, state, *operands)

    def load_state(self, data: Any) -> State:
        """The `State` of `Simulator`'s uint8 (64,) `data`. Invalid bytes are a finished game."""
        operands = _convert_data(data), np.zeros(_CACHE_SHAPE, np.uint8), np.int32(-1)
        return self._run_operation(call.STEP, None, *operands)

    def sample_state(self, observation: Any, key: jax.Array) -> State:
        """A state that gives `observation`, with its unseen cards in a uniformly random order.

        `observation` is a row or a dict, in the memory or open view. An invalid one gives a
        finished game.
        """
        if self.view == "table":
            raise PyramidError('sample_state needs view="memory" or view="open", not "table"')
        if isinstance(observation, Mapping):
            parts = [
                _convert_entries(f"observation[{name!r}]", observation.get(name), s.stop - s.start)
                for name, s in get_column_slices(self.rules).items()
            ]
            observation = jnp.concatenate(parts)
        row = _convert_entries("observation", observation, *self.observation_shape)
        return self._run_operation(call.SAMPLE, None, row, _convert_key(key))

    def observe(self, state: State) -> jax.Array:
        """The observation of `state.data` in this environment's view, which may not be its own."""
        return self.load_state(_get_buffers(state)[0]).observation

    def split_observation(self, observation: Any) -> dict[str, Any]:
        """Rows of shape (..., row size) as the vector environment's dict of arrays."""
        return split_rows(self.rules, observation)

    def _run_operation(self, operation: int, state: State | None, *operands: Any) -> State:
        _register_handlers()  # here, since an unpickled `Env` has not been through `make_env`
        results = _call_handler(operation, self._settings, *self.observation_shape, *operands)
        if state is None:
            return State(*results, jnp.bool_(False), jnp.int32(0))  # type: ignore[call-arg]
        return State(*results, state.truncated, state.current_player)  # type: ignore[call-arg]


def make_env(
    rules: Rules | str = "classic",
    view: str = "memory",
    reward: str = "win",
    auto_play: bool = False,
) -> Env:
    """The JAX environment with these options of `Simulator`."""
    simulator = Simulator(rules, view, reward, auto_play)
    _register_handlers()
    return Env(simulator.rules, view, reward, simulator.auto_play, simulator.settings)


@cache
def _register_handlers() -> None:
    if JIT_DISABLED:
        raise PyramidError("pyramid_env.jax_env needs compiled code: unset NUMBA_DISABLE_JIT")
    ffi.validate_api_version(jax.ffi.include_dir())
    # JAX holds a platform's registration back until that platform's plugin is loaded, if ever.
    for platform, handler in ("cpu", compile_cpu_handler()[0].ctypes), ("CUDA", handle_cuda_call):
        jax.ffi.register_ffi_target(call.TARGET_NAME, jax.ffi.pycapsule(handler), platform)


@partial(jax.jit, static_argnums=(0, 1, 2), inline=True)
def _call_handler(operation: int, settings: int, row_size: int, *operands: Any) -> Any:
    result_types = [
        jax.ShapeDtypeStruct((STATE_BYTES,), np.uint8),
        jax.ShapeDtypeStruct(_CACHE_SHAPE, np.uint8),
        jax.ShapeDtypeStruct((row_size,), np.int16),
        jax.ShapeDtypeStruct((ACTION_COUNT,), np.bool_),
        jax.ShapeDtypeStruct((1,), np.float32),
        jax.ShapeDtypeStruct((), np.bool_),
    ]
    function = jax.ffi.ffi_call(
        call.TARGET_NAME,
        result_types,
        vmap_method="broadcast_all",
        # XLA copies the states first if the caller still needs them.
        input_output_aliases={0: 0, 1: 1} if operation >= call.STEP else None,
    )
    return function(*operands, options=np.int64(operation << call.OPERATION_SHIFT | settings))


def _validate_array(name: str, value: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    """`value` as an array of one game. The handlers trust the shapes that this has checked."""
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    if not jnp.issubdtype(array.dtype, dtype) or array.shape != shape:
        raise PyramidError(
            f"{name} must be {dtype.__name__} of shape {shape}, not {array.dtype} of shape "
            f"{array.shape}. These are functions of one game: use jax.vmap for a batch"
        )
    return array


def _get_buffers(state: State) -> tuple[Any, Any]:
    if not isinstance(state, State):
        raise PyramidError(f"state must be a jax_env.State, not {type(state).__name__}")
    step_cache = _validate_array("state._cache", state._cache, np.uint8, _CACHE_SHAPE)
    return _convert_data(state.data), step_cache


def _convert_data(data: Any) -> Any:
    return _validate_array("a state's data", data, np.uint8, (STATE_BYTES,))


def _narrow_integers(array: Any, dtype: Any, invalid_value: int) -> Any:
    """`array` as `dtype`, where values from `invalid_value` up or below 0 do not wrap to valid."""
    if array.dtype.itemsize > np.dtype(dtype).itemsize:
        module: Any = jnp if isinstance(array, jax.Array) else np
        array = module.where((array >= 0) & (array < invalid_value), array, invalid_value)
    return array.astype(dtype)


def _convert_action(action: Any) -> Any:
    if type(action) is int:  # may not fit in 64 bits
        action = min(max(action, -1), ACTION_COUNT)
    action = _validate_array("action", action, np.integer, ())
    return _narrow_integers(action, np.int32, ACTION_COUNT)


def _convert_entries(name: str, values: Any, size: int) -> Any:
    values = _validate_array(name, values, np.integer, (size,))
    return _narrow_integers(values, np.int16, HIDDEN + 1)


def _convert_key(key: Any) -> jax.Array:
    """uint32 (2,): a default key's own bits, which the kernels hash, or bits drawn from another."""
    try:
        if not jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            key = jax.random.wrap_key_data(key)
    except AttributeError, TypeError:
        raise PyramidError(f"key must come from jax.random.key, not {format_value(key)}") from None
    if key.shape:
        raise PyramidError(f"key must have shape (), not {key.shape}: use jax.vmap for a batch")
    data = jax.random.key_data(key)
    return data if data.shape == (2,) else jax.random.bits(key, (2,), np.uint32)
