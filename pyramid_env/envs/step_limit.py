"""How `gym.make(max_episode_steps=...)` reaches the single environment.

`gym.make` gives that argument to a `TimeLimit` wrapper alone. The environment needs it too, to put
the final info in a truncated step and the step count in a snapshot. So each id is registered with
a default limit and one additional wrapper, a function that moves the limit into the environment.
"""

from gymnasium.envs.registration import WrapperSpec

MAX_STEPS = 1000


class _SingleEnvWrappers(tuple[WrapperSpec, ...]):
    """Wrappers for `gym.make` only: `gym.make_vec` refuses a spec whose wrappers have a length.

    The vector environment needs none, since it gets `max_episode_steps` as an argument.
    """

    def __len__(self) -> int:
        return 0


STEP_LIMIT_WRAPPERS = _SingleEnvWrappers(
    [WrapperSpec("adopt_step_limit", "pyramid_env.envs.single:adopt_step_limit", {})]
)
