import torch

from pyramid_training.learning.optimizer import make_optimizer


def test_muon_orthogonalises_a_matrix_s_step_and_leaves_the_rest_to_adam():
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 9)
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    optimizer = make_optimizer("muon", layer)
    gradient = torch.randn(9, 4) * torch.tensor([1, 0.3, 0.1, 0.03])
    layer.weight.grad, layer.bias.grad = gradient.clone(), torch.full((9,), 5.0)
    optimizer.step()
    step = weight - layer.weight
    sizes = torch.linalg.svdvals(step)
    assert sizes.max() < 2 * sizes.min() and (step * gradient).sum() > 0
    assert torch.allclose(bias - layer.bias, torch.tensor(optimizer.defaults["lr"]), atol=1e-6)
