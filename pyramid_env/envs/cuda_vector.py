"""The vector environment on a CUDA device, with torch tensors that stay there."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from pyramid_env.board import ACTION_COUNT
from pyramid_env.deals.shuffle import MAX_SEED
from pyramid_env.envs import cuda_kernels as kernels
from pyramid_env.envs.adapter import ResetNeeded
from pyramid_env.envs.batch import convert_reset_seeds, create_episodes
from pyramid_env.envs.options import Options, encode_seed_pool, validate_reset_options
from pyramid_env.envs.states import STATE_WORDS, encode_settings
from pyramid_env.envs.vector_base import Info, VectorEnvBase
from pyramid_env.observation import get_column_slices, get_row_size
from pyramid_env.support.cuda import compile_cuda_kernel, launch_kernel
from pyramid_env.support.errors import PyramidError, convert_to_array, format_value, require_extra

with require_extra("cuda"):
    import torch

DEAL_WARP_COUNT = 1024  # few enough that each warp finds several games to deal
_MODES = {
    AutoresetMode.NEXT_STEP: kernels.NEXT_STEP,
    AutoresetMode.SAME_STEP: kernels.SAME_STEP,
    AutoresetMode.DISABLED: kernels.DISABLED,
}
# These options need the host at every step. Each must have the value given here.
_HOST_OPTIONS = {"winnable_only": False, "on_illegal": "ignore", "render_mode": None, "jobs": None}

type Observation = dict[str, torch.Tensor]


class _Outputs(NamedTuple):
    """What `step_games` writes, in the order of its arguments. The game axis is padded."""

    rows: torch.Tensor
    masks: torch.Tensor
    final_rows: torch.Tensor
    final_masks: torch.Tensor
    results: torch.Tensor
    rewards: torch.Tensor
    flags: torch.Tensor


class CudaVectorEnv(VectorEnvBase):
    """`PyramidVectorEnv` on `device`. A step queues two kernels on torch's current stream."""

    device: torch.device

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        device: Any = "cuda",
        **options: Any,
    ) -> None:
        for name, expected in _HOST_OPTIONS.items():
            if (value := options.pop(name, expected)) != expected:
                raise PyramidError(
                    f"{name}={format_value(value)} is not available with device={str(device)!r}: "
                    "omit one of the two"
                )
        self._set_options(Options.parse(**options))
        self._set_vector_options(num_envs, autoreset_mode, copy)
        self._set_read_only(device=resolve_device(device))
        self._stride = -(-self.num_envs // kernels.BLOCK_SIZE) * kernels.BLOCK_SIZE
        self._settings = encode_settings(create_episodes(self.options, 1)[0])
        self._pool = self._upload_array(encode_seed_pool(self.options.seeds))
        self._records = self._allocate_tensor(torch.int64, kernels.FIELD_COUNT, self._stride)
        self._records[kernels.STREAM] = self._upload_array(
            np.random.default_rng().integers(2**63, size=self._stride)
        )
        self._all_games = self._upload_array(np.ones(self.num_envs, np.bool_))
        self._reused_outputs: _Outputs | None = None
        self._is_started = False

    def reset(
        self, *, seed: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """As `PyramidVectorEnv.reset`, but `options["deal"]` must be seeds, and `rules` is refused.

        With only `options["reset_mask"]`, as a tensor on the device, it does not synchronize.
        """
        options = validate_reset_options(options, ["deal", "reset_mask"])
        selected = self._all_games
        if options.get("reset_mask") is not None:
            selected = self._convert_tensor("reset_mask", options["reset_mask"], torch.bool)
            if not (self._is_started or selected.all()):
                raise ResetNeeded("no game has been dealt: reset them all before resetting some")
        deals = None if options.get("deal") is None else self._convert_deals(options["deal"])
        base_seed, seeds = self._expand_seed(seed)
        if seeds is not None:
            streams, has_seed = map(self._upload_array, convert_reset_seeds(seeds))
            self._assign_field(kernels.STREAM, streams, selected & has_seed)
        elif self.np_random_seed == -1:  # the user has set `np_random`
            streams = torch.zeros_like(selected, dtype=torch.int64)
            streams[selected] = self._upload_array(
                self.np_random.integers(2**63, size=int(selected.sum()))
            )
            self._assign_field(kernels.STREAM, streams, selected)
        if deals is not None:
            self._assign_field(kernels.SEED, deals, selected)
        super().reset(seed=base_seed)

        self._deal_games(selected, self._allocate_outputs(), has_seeds=deals is not None)
        self._is_started = True
        outputs = self._observe_games()
        infos = {
            "action_mask": outputs.masks[: self.num_envs] * selected[:, None],
            "illegal": torch.zeros_like(selected),
        }
        return self._split_rows(outputs.rows), _add_info_masks(infos, selected.clone())

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, Info]:
        """`infos` has every key at every step, and `infos["_key"]` selects its valid games."""
        actions = self._convert_tensor("actions", actions, torch.int64)
        outputs = self._reused_outputs or self._allocate_outputs()
        if not self.copy:
            self._reused_outputs = outputs
        count = self.num_envs
        self._step_games(_MODES[self.autoreset_mode], actions, outputs)
        flags = outputs.flags[:, :count].unbind()
        terminated, truncated, finished, won, illegal, final_illegal, needs_deal = flags
        if self.autoreset_mode is not AutoresetMode.DISABLED:
            self._deal_games(needs_deal, outputs)

        cleared, seeds = outputs.results[:, :count].unbind()
        infos = {"action_mask": outputs.masks[:count], "illegal": illegal}
        final: Info = {"is_success": won, "cleared": cleared, "deal": seeds}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            final_info = final | {
                "action_mask": outputs.final_masks[:count],
                "illegal": final_illegal,
            }
            final["final_info"] = _add_info_masks(final_info, finished)
            final["final_obs"] = self._split_rows(outputs.final_rows)
        infos = _add_info_masks(infos, self._all_games) | _add_info_masks(final, finished)
        return self._split_rows(outputs.rows), outputs.rewards[:count], terminated, truncated, infos

    def action_masks(self) -> torch.Tensor:
        """The legal actions: bool (games, 46)."""
        return self._observe_games().masks[: self.num_envs].view(torch.bool)

    def get_states(self) -> torch.Tensor:
        """Each game as a state of `Simulator`: uint8 (games, 64), on the device."""
        self._require_started()
        words = self._records[:STATE_WORDS, : self.num_envs].T
        return words.clone(memory_format=torch.contiguous_format).view(torch.uint8)

    def _require_started(self) -> None:
        if not self._is_started:
            raise ResetNeeded("no game has been dealt: call reset() first")

    def _observe_games(self) -> _Outputs:
        outputs = self._allocate_outputs()
        self._step_games(kernels.OBSERVE, self._records, outputs)  # the actions are not used
        return outputs

    def _step_games(self, mode: int, actions: torch.Tensor, outputs: _Outputs) -> None:
        self._require_started()
        scalars = self.options.max_episode_steps, mode
        block_count = self._stride // kernels.BLOCK_SIZE
        self._launch_kernel(0, block_count, kernels.BLOCK_SIZE, scalars, (actions, *outputs))

    def _deal_games(self, games: torch.Tensor, outputs: _Outputs, has_seeds: bool = False) -> None:
        segment_size = max(kernels.WARP_SIZE, -(-self.num_envs // DEAL_WARP_COUNT))
        block_count = -(-self.num_envs // segment_size)
        tensors = self._pool, games, outputs.rows, outputs.masks
        self._launch_kernel(
            1, block_count, kernels.WARP_SIZE, (segment_size, int(has_seeds)), tensors
        )

    def _launch_kernel(
        self,
        kernel_index: int,
        block_count: int,
        block_size: int,
        scalars: tuple[int, ...],
        tensors: tuple[torch.Tensor, ...],
    ) -> None:
        scalars = self.num_envs, self._stride, self._settings, *scalars
        kernel_key = get_row_size(self.rules), kernel_index
        run_kernel(kernel_key, block_count, block_size, scalars, (self._records, *tensors))

    def _allocate_tensor(self, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _allocate_outputs(self) -> _Outputs:
        allocate, stride, row_size = self._allocate_tensor, self._stride, get_row_size(self.rules)
        rows, masks = (
            allocate(torch.int16, stride, row_size),
            allocate(torch.int8, stride, ACTION_COUNT),
        )
        is_same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        return _Outputs(
            rows,
            masks,
            torch.empty_like(rows) if is_same_step else rows,
            torch.empty_like(masks) if is_same_step else masks,
            allocate(torch.int64, 2, stride),
            allocate(torch.float64, stride),
            allocate(torch.bool, kernels.FLAG_COUNT, stride),
        )

    def _split_rows(self, rows: torch.Tensor) -> Observation:
        columns = get_column_slices(self.rules)
        widths = [part.stop - part.start for part in columns.values()]
        return dict(zip(columns, rows[: self.num_envs].split_with_sizes(widths, 1), strict=True))

    def _upload_array(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self.device)

    def _assign_field(self, field: int, values: torch.Tensor, games: torch.Tensor) -> None:
        row = self._records[field, : self.num_envs]
        row.copy_(torch.where(games, values, row))

    def _convert_tensor(self, name: str, values: Any, dtype: torch.dtype) -> torch.Tensor:
        """`values`, one for each game, as a contiguous tensor of `dtype` on the device."""
        if isinstance(values, torch.Tensor):
            is_valid = not (values.is_floating_point() or values.is_complex())
            is_valid &= (values.dtype is torch.bool) == (dtype is torch.bool)
        else:
            values = convert_to_array(values)
            is_valid = values.dtype.kind in ("b" if dtype is torch.bool else "iu")
        if not is_valid or values.shape != (self.num_envs,):
            raise PyramidError(
                f"{name} must be {'bool' if dtype is torch.bool else 'integers'} of shape "
                f"({self.num_envs},), not {values.dtype} of shape {tuple(values.shape)}"
            )
        if isinstance(values, np.ndarray):
            values = torch.from_numpy(values.astype(np.int64))
        return values.to(self.device, dtype).contiguous()

    def _convert_deals(self, deals: Any) -> torch.Tensor:
        if isinstance(deals, int | np.integer):
            deals = np.full(self.num_envs, deals)
        seeds = self._convert_tensor("deal, on CUDA,", deals, torch.int64)
        if seeds.min() < 0:
            raise PyramidError(f"deal must be seeds from 0 to {MAX_SEED}")
        return seeds


def _add_info_masks(infos: Info, games: torch.Tensor) -> Info:
    return infos | {f"_{key}": games for key in infos}


def resolve_device(name: Any) -> torch.device:
    """The CUDA device `name`, with its index."""
    try:
        device = torch.device(name)
    except RuntimeError, TypeError:
        device = None
    if device is None or device.type != "cuda":
        raise PyramidError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {format_value(name)}")
    if (device.index or 0) >= (device_count := torch.cuda.device_count()):
        raise PyramidError(
            f"device={str(name)!r} is not available: torch finds {device_count} GPUs"
        )
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )


@cache
def _compile_kernel(row_size: int, index: int) -> Any:
    function = kernels.make_kernels(row_size)[index]
    return compile_cuda_kernel(function, kernels.SIGNATURES[index], variant=row_size)


def run_kernel(
    key: tuple[int, int],
    block_count: int,
    block_size: int,
    scalars: tuple[int, ...],
    tensors: tuple[torch.Tensor, ...],
) -> None:
    """Queue kernel `key`, a row size and an index into `make_kernels`, on torch's stream."""
    with torch.cuda.device(tensors[0].device):
        stream = torch.cuda.current_stream().cuda_stream
        pointers = [tensor.data_ptr() for tensor in tensors]
        launch_kernel(_compile_kernel(*key), block_count, block_size, stream, *scalars, *pointers)
