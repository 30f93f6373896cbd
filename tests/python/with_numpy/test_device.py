"""Resident tensors, on the CPU and on the GPU that the tests are given."""

import numpy as np
import pytest

import tilemark


@pytest.fixture(scope="module", params=["cpu", "vulkan:0"])
def device(request):
    return tilemark.Device(request.param)


def test_each_operation_agrees_with_its_function(device):
    x = np.random.default_rng(0).uniform(-1, 1, (30, 50)).astype("float32")
    own = device.upload(x)
    for found, expected in [
        (own @ device.upload(x.T), x @ x.T),
        (device.matmul(own, own, transpose_a=True), x.T @ x),
        (device.scan(own, "logsumexp", 0, reverse=True), tilemark.scan(x, "logsumexp", 0, reverse=True)),
        (device.scan(own, "min", indices=True)[1], tilemark.scan(x, "min", indices=True)[1]),
        (device.linear_scan(own, own), tilemark.linear_scan(x, x)),
        (device.newton_schulz(own, 3), tilemark.newton_schulz(x, 3)),
        (own.reshape((10, 150)).astype("f16"), x.reshape(10, 150).astype("float16")),
    ]:
        array = device.download(found)
        assert (found.shape, array.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(array, expected, atol=1e-4)


def test_an_upload_is_a_copy_and_a_download_takes_any_view(device):
    x, out = np.arange(6, dtype="float32").reshape(2, 3), np.zeros((3, 2), "float32")
    own = device.upload(x)
    x[...] = 0
    own.download(out.T)
    assert out.T.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_misuse_names_its_cause(device):
    x = np.ones((2, 2), "float32")
    own = device.upload(x)
    for call, kind, cause in [
        (lambda: device.scan(x), TypeError, "upload it first"),
        (lambda: own @ tilemark.Device("cpu").upload(x), ValueError, "another device"),
        (lambda: own.reshape((3,)), ValueError, "cannot reshape"),
        (lambda: own.reshape((-1,)), ValueError, "negative"),
        (lambda: own.astype("f128"), ValueError, "f32, f16"),
        (lambda: own.astype("bf16").download(), TypeError, "NumPy has no bfloat16"),
        (lambda: own.astype("tf32").download(), TypeError, "NumPy has no tf32"),
        (lambda: own.download(x[0]), ValueError, "the result is"),
        (lambda: tilemark.Device("no such card"), RuntimeError, "no such card"),
    ]:
        with pytest.raises(kind, match=cause):
            call()
