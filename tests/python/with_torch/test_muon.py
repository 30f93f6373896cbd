"""Muon against PyTorch's own."""

import copy
import inspect

import pytest
import torch
from train import train

import tilemark.torch

SHAPES = [(48, 96), (48, 96), (96, 48), (64, 64), (1, 30)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def step_together(optimisers):
    for alike in zip(*(own.param_groups[0]["params"] for own in optimisers), strict=True):
        gradient = torch.randn_like(alike[0])
        for parameter in alike:
            parameter.grad = gradient.clone()
    for optimiser in optimisers:
        optimiser.step()


def distance(found, expected):
    return float((found.detach().double() - expected.detach()).norm() / expected.detach().norm())


def test_it_takes_the_same_arguments():
    ours, theirs = (inspect.signature(own).parameters for own in (tilemark.torch.Muon, torch.optim.Muon))
    assert [(name, own.default) for name, own in ours.items()][:-1] == [
        (name, own.default) for name, own in theirs.items()
    ]


@pytest.mark.parametrize("dtype", [None, torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eps": 0.0, "nesterov": False, "momentum": 0.5, "weight_decay": 3.0, "adjust_lr_fn": "match_rms_adamw"},
        {"lr": torch.tensor(0.1), "ns_steps": 3, "ns_coefficients": (2.0, -1.5, 0.5), "eps": 50.0},
    ],
)
def test_steps_agree_and_each_goes_on_from_the_others_state(options, dtype):
    options = {"lr": 0.1, **options}
    weights = [[torch.zeros(shape, requires_grad=True) for shape in SHAPES] for _ in range(2)]
    ours, theirs = tilemark.torch.Muon(weights[0], **options, dtype=dtype), torch.optim.Muon(weights[1], **options)
    for _ in range(3):
        step_together([ours, theirs])
        states = [copy.deepcopy(own.state_dict()) for own in (ours, theirs)]
        assert states[0]["param_groups"] == states[1]["param_groups"]
        torch.testing.assert_close(states[0]["state"], states[1]["state"], rtol=0, atol=0)
        ours.load_state_dict(states[1])
        theirs.load_state_dict(states[0])
    assert max(map(distance, *weights)) < 0.03
    assert copy.deepcopy(ours).dtype == dtype


def update_of(muon, gradient, **options):
    weight = torch.zeros_like(gradient, requires_grad=True)
    weight.grad = gradient.clone()
    muon([weight], lr=1, momentum=0, **options).step()
    return weight.detach()


def test_each_expert_of_a_stack_is_taken_by_itself():
    stack = torch.randn(3, 60, 20) * torch.tensor([1, 1e3, 1e-3]).view(3, 1, 1)
    alone = torch.stack([update_of(tilemark.torch.Muon, expert) for expert in stack])
    assert torch.equal(update_of(tilemark.torch.Muon, stack), alone)


def test_its_error_is_that_of_pytorchs_on_any_spectrum():
    ratios = {None: [], torch.bfloat16: []}
    for rows, cols in [(8, 512), (32, 128), (128, 512), (384, 128), (128, 128)]:
        rank = min(rows, cols)
        order = torch.arange(1.0, rank + 1)
        for sizes in (order**0, order**-0.5, 1 / order, order**-2, 1e-2 ** (order / rank), 1e-4 ** (order / rank)):
            # The error of one small matrix is largely luck, so a low rank gets many.
            left, right = (torch.linalg.qr(torch.randn(256 // rank, side, rank)).Q for side in (rows, cols))
            stack = left * sizes @ right.mT
            exact = update_of(tilemark.torch.Muon, stack.double(), dtype=torch.float64)
            theirs = distance(torch.stack([update_of(torch.optim.Muon, gradient) for gradient in stack]), exact)
            for dtype, own in ratios.items():
                own.append(distance(update_of(tilemark.torch.Muon, stack, dtype=dtype), exact) / theirs)
    for own in map(torch.tensor, ratios.values()):
        print(f"geometric mean {own.log().mean().exp():.2f}, most {own.max():.2f}")
        assert own.log().mean() <= 0 and own.max() <= 1.5


@pytest.mark.parametrize(
    ("weight", "options", "cause"),
    [
        (torch.ones(3), {}, "matrices and stacks"),
        (torch.ones(2, 2, 3, 3), {}, "matrices and stacks"),
        (torch.ones(2, 2, device="meta"), {}, "is on meta"),
        (torch.ones(2, 2, dtype=torch.complex64), {}, "real parameters"),
        (torch.ones(2, 2), {"lr": -1}, "lr is -1"),
        (torch.ones(2, 2), {"momentum": float("nan")}, "momentum is nan"),
        (torch.ones(2, 2), {"eps": -1}, "epsilon"),
        (torch.ones(2, 2), {"ns_coefficients": (1, 2)}, "coefficients"),
        (torch.ones(2, 2), {"adjust_lr_fn": "other"}, "match_rms_adamw"),
        (torch.ones(2, 2), {"dtype": torch.int8}, "torch.bfloat16"),
    ],
)
def test_bad_arguments_name_their_cause(weight, options, cause):
    with pytest.raises(ValueError, match=cause):
        tilemark.torch.Muon([weight], **options)


def test_the_example_reaches_the_loss_that_pytorchs_muon_reaches():
    ours, theirs = (train(muon, 100) for muon in (tilemark.torch.Muon, torch.optim.Muon))
    print(f"from {ours[0]:.3f} to {ours[-1]:.4f}, and with PyTorch's to {theirs[-1]:.4f}")
    assert sum(ours[-10:]) < 1.01 * sum(theirs[-10:]) and ours[-1] < ours[0] / 3
