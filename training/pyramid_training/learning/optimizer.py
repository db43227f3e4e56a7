"""Adam, or Muon for the weight matrices and Adam for the other parameters.

Muon steps along the orthogonalised momentum, and needs far fewer steps here. Torch's own Muon works
in bfloat16, one matrix at a time, and is 4 to 7 times slower on a CPU.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

_BETAS = (0.9, 0.99)
_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.02
_UPDATE_RMS = 0.6  # of Muon's step in each weight, as a fraction of the learning rate
# Keller Jordan's coefficients: five iterations bring the singular values near 1.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


def make_optimizer(name: str, network: nn.Module) -> torch.optim.Optimizer:
    if name == "adam":
        return torch.optim.Adam(network.parameters(), betas=_BETAS, fused=True)
    return _Muon(network)


class _Muon(torch.optim.Adam):
    def __init__(self, network: nn.Module) -> None:
        super().__init__(network.parameters(), betas=_BETAS, fused=True)
        layers = (module for module in network.modules() if isinstance(module, nn.Linear))
        self._matrices_by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in dict.fromkeys(layer.weight for layer in layers):
            if matrix.requires_grad and min(matrix.shape) > 1:
                self._matrices_by_shape[matrix.shape].append(matrix)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        learning_rate = self.param_groups[0]["lr"]
        for shape, all_matrices in self._matrices_by_shape.items():
            if matrices := [matrix for matrix in all_matrices if matrix.grad is not None]:
                directions = orthogonalize_matrices(self._consume_gradients(matrices))
                step_size = learning_rate * _UPDATE_RMS * max(shape) ** 0.5
                torch._foreach_mul_(matrices, 1 - learning_rate * _WEIGHT_DECAY)
                torch._foreach_add_(matrices, directions.contiguous().unbind(), alpha=-step_size)
        return super().step(closure)

    def _consume_gradients(self, matrices: list[Any]) -> Tensor:
        """The stacked gradients with Nesterov momentum. Adam then skips these matrices."""
        gradients = [matrix.grad for matrix in matrices]
        for matrix in matrices:
            matrix.grad = None
            if not self.state[matrix]:  # Adam's `load_state_dict` needs a step count
                self.state[matrix].update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of (count, rows, columns) `matrices` near 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
    return matrices
