"""The functions on PyTorch's tensors, and the scans' gradients."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import tilemark
import tilemark.torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_any_view_gives_a_tensor_of_its_type(dtype):
    x = torch.randn(80, 140).to(dtype)
    for view in (x, x.T, x[3:, 5:], x[::2, ::3], x[:1].expand(9, 140), torch._neg_view(x)):
        wide, resolution = view.double(), 2 * torch.finfo(dtype).eps
        for found, expected in [
            (tilemark.scan(view), wide.cumsum(-1)),
            (tilemark.scan(view, "logsumexp", 0), wide.logcumsumexp(0)),
            (tilemark.matmul(view, view.T), wide @ wide.T),
            (tilemark.Device("cpu").upload(view).download(), wide),
        ]:
            assert found.dtype == dtype
            torch.testing.assert_close(found.double(), expected, rtol=0, atol=4 * resolution * expected.abs().max())
        assert torch.equal(tilemark.scan(view, "max", indices=True)[1], view.cummax(-1).indices)


def test_writing_to_out_is_seen_by_autograd():
    saved, weight = torch.ones(4), torch.ones(4, requires_grad=True)
    loss = (saved * weight).sum()
    assert tilemark.scan(saved, out=saved) is saved and saved.tolist() == [1, 2, 3, 4]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        out = torch.zeros(4)
        assert tilemark.scan(saved, out=out)[-1] == 10


def test_what_cannot_be_read_is_refused():
    x, weight = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    for call, kind, cause in [
        (lambda: tilemark.scan(x.to("meta")), ValueError, "is on meta"),
        (lambda: tilemark.scan(x, out=x.to("meta")), ValueError, "out is on meta"),
        (lambda: tilemark.scan(x.to_sparse()), ValueError, "sparse"),
        (lambda: tilemark.scan(x.to(torch.complex64)), TypeError, "complex64"),
        (lambda: tilemark.scan(weight), ValueError, "x needs a gradient"),
        (lambda: tilemark.matmul(x, weight), ValueError, "b needs a gradient"),
        (lambda: tilemark.scan(x, out=weight), ValueError, "out needs a gradient"),
        (lambda: torch.jit.trace(lambda x: tilemark.torch.cumsum(x), x), ValueError, "cannot record"),
        (lambda: make_fx(lambda x: tilemark.scan(x))(x), ValueError, "cannot record"),
        (lambda: torch.vmap(tilemark.torch.cumsum)(x), ValueError, "as under vmap"),
        (lambda: tilemark.matmul(x, x.numpy()), TypeError, "use one kind"),
        (lambda: tilemark.scan(x, out=x.numpy()), TypeError, "use one kind"),
    ]:
        with pytest.raises(kind, match=cause):
            call()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="needs a gradient"):
        tilemark.torch.cumsum(torch.autograd.forward_ad.make_dual(x, x))
    with torch.no_grad():
        assert tilemark.scan(weight)[0, 1] == 2


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize("check", [torch.autograd.gradcheck, torch.autograd.gradgradcheck])
def test_gradients_match_differences(check, dim, reverse):
    x, gates, shared = (torch.randn(shape, dtype=torch.float64) for shape in [(4, 7), (4, 7), (7,)])
    gates[1, 2] = 0
    x, gates, shared = (own.requires_grad_() for own in (x, gates, shared))
    for scan in (tilemark.torch.cumsum, tilemark.torch.logcumsumexp):
        assert check(lambda x, scan=scan: scan(x, dim, reverse), x)
    for own in (gates, shared):
        assert check(lambda gates, x: tilemark.torch.linear_scan(gates, x, dim, reverse), (own, x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_gradient_of_logcumsumexp_holds_over_a_wide_range_and_a_mask(dtype):
    x, weights = (30 * torch.randn(5, 3000)).to(dtype), torch.randn(5, 3000).to(dtype)
    x[:, :4] = x[:, 100:200] = -torch.inf
    wide = x[:, 4:].double().requires_grad_()
    (expected,) = torch.autograd.grad(wide.logcumsumexp(-1), wide, weights[:, 4:].double())
    (found,) = torch.autograd.grad(tilemark.torch.logcumsumexp(x.requires_grad_()), x, weights)
    assert found.dtype == dtype and (found[:, :4] == 0).all()
    torch.testing.assert_close(
        found[:, 4:].double(), expected, rtol=1e-2 if dtype == torch.bfloat16 else 1e-4, atol=1e-3
    )


def test_a_later_infinity_leaves_earlier_gradients_alone():
    x = torch.tensor([0, 1, torch.inf, 2], requires_grad=True)
    found, expected = (torch.autograd.grad(own.logcumsumexp(x, 0)[:2].sum(), x)[0] for own in (tilemark.torch, torch))
    torch.testing.assert_close(found[:2], expected[:2])


class Sums(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return tilemark.scan(torch.full((200, 1000), float(index)))[-1, -1]


def test_a_data_loaders_forked_workers_compute():
    assert Sums()[1] == 1000
    loader = torch.utils.data.DataLoader(Sums(), 4, num_workers=2, multiprocessing_context="fork", timeout=120)
    assert torch.cat(list(loader)).tolist() == [1000 * index for index in range(8)]


def test_a_process_that_forks_after_pytorchs_threads_ran_and_before_the_import_computes():
    program = """
        import os, signal, torch
        x = torch.ones(500, 1000).cumsum(1)
        if os.fork() == 0:
            signal.alarm(60)
            import tilemark
            os._exit(int(tilemark.scan(x, "max")[-1, -1] != 1000))
        assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)


def test_threads_each_borrow_pytorchs():
    def work(value):
        x = torch.full((300, 1000), float(value))
        return all(torch.equal(tilemark.scan(x), x.cumsum(1)) for _ in range(30))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, range(6)))


def test_a_compiled_function_gives_the_same_gradient():
    x = torch.randn(3, 9, requires_grad=True)

    def loss(x):
        return tilemark.torch.linear_scan(x.sigmoid(), tilemark.torch.cumsum(2 * x)).sum()

    found, expected = (torch.autograd.grad(own(x), x) for own in (torch.compile(loss, backend="aot_eager"), loss))
    torch.testing.assert_close(found, expected)
