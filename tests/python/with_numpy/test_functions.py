"""The functions against NumPy in f64, on every kind of view."""

import numpy as np
import pytest

import tilemark

ACCUMULATORS = {"sum": np.add, "prod": np.multiply, "logsumexp": np.logaddexp, "max": np.maximum, "min": np.minimum}
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def views(x):
    """The same values, laid out in each way that NumPy has."""
    spread = np.zeros([2 * length + 1 for length in x.shape], x.dtype)[(slice(1, None, 2),) * x.ndim]
    padded = np.zeros([length + 3 for length in x.shape], x.dtype)[(slice(3, None),) * x.ndim]
    unaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    field = np.zeros(x.shape, [("byte", "u1"), ("value", x.dtype)])["value"]
    for view in (spread, padded, unaligned, field):
        view[...] = x
    backwards = np.flip(np.flip(x).copy())
    return [x.copy(), x.copy("F"), spread, padded, unaligned, field, backwards, x.astype(x.dtype.newbyteorder())]


def assert_close(found, expected, dtype):
    assert found.dtype.name == dtype and found.shape == expected.shape
    tolerance = TOLERANCES[dtype]
    np.testing.assert_allclose(found, expected, tolerance, tolerance * np.abs(expected).max(initial=0))


def looped(gates, x, dim, reverse):
    gates, states = (np.moveaxis(np.broadcast_to(own, x.shape).astype("float64"), dim, 0) for own in (gates, x))
    steps = list(range(len(states)))[:: -1 if reverse else 1]
    for before, step in zip(steps, steps[1:], strict=False):
        states[step] += gates[step] * states[before]
    return np.moveaxis(states, 0, dim)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("op", ACCUMULATORS)
def test_scans_of_any_view_along_any_dimension(op, dtype):
    x = (1 + normal(3, 150, 5) / 8).astype(dtype)
    for dim in (0, 1, -1):
        forwards = ACCUMULATORS[op].accumulate(x.astype("float64"), dim)
        backwards = np.flip(ACCUMULATORS[op].accumulate(np.flip(x, dim).astype("float64"), dim), dim)
        for view in views(x):
            assert_close(tilemark.scan(view, op, dim), forwards, dtype)
            assert_close(tilemark.scan(view, op, dim, reverse=True), backwards, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(3, 150, 5), (150, 1), (5,), ()])
def test_a_recurrence_with_broadcast_gates(shape, dtype):
    gates, x = np.asarray(np.tanh(normal(*shape, dtype=dtype, seed=1))), normal(3, 150, 5, dtype=dtype)
    for dim, reverse in [(0, False), (1, True), (2, False), (2, True)]:
        for view in views(x):
            assert_close(tilemark.linear_scan(gates, view, dim, reverse), looped(gates, x, dim, reverse), dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shapes",
    [[(70, 9), (9, 33)], [(9,), (9, 4)], [(2, 5, 9), (9,)], [(9,), (9,)], [(2, 1, 3, 4), (5, 4, 6)], [(3, 0), (0, 2)]],
)
def test_products_of_any_views(shapes, dtype):
    a, b = (normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes))
    expected = np.asarray(a.astype("float64") @ b.astype("float64"))
    for left in views(a) if a.size else [a]:
        for right in views(b) if b.size else [b]:
            assert_close(tilemark.matmul(left, right), expected, dtype)


def test_a_broadcast_operand_is_read_in_place():
    a, b = np.broadcast_to(normal(1, 40), (6, 100, 40)), np.broadcast_to(normal(40, 1), (40, 70))
    assert_close(tilemark.matmul(a, b), a.astype("float64") @ b, "float32")


def test_whole_numbers_are_exact():
    a = np.arange(-128, 128).astype("int8").reshape(8, 32)
    product = tilemark.matmul(a, a.T)
    assert product.dtype == "int32" and (product == a.astype(int) @ a.T.astype(int)).all()
    for x in (a, a > 0, a.astype("uint32"), a.astype("int64") << 40):
        sums = tilemark.scan(x)
        assert sums.dtype == "int64" and (sums == x.cumsum(-1)).all()
    values, indices = tilemark.scan(np.array([1, 3, 3, 2]), "max", reverse=True, indices=True)
    assert (values.tolist(), indices.tolist()) == ([3, 3, 3, 2], [1, 1, 2, 3])


@pytest.mark.parametrize("shape", [(20, 50), (2, 50, 20)])
def test_newton_schulz_maps_each_singular_value(shape):
    g = normal(*shape)
    u, sizes, v = np.linalg.svd(g.astype("float64"), full_matrices=False)
    for steps, triple in [(5, (3.4445, -4.775, 2.0315)), (2, (1.5, -0.5, 0)), (0, (1, 0, 0))]:
        own = sizes / np.linalg.norm(sizes, axis=-1, keepdims=True)
        for _ in range(steps):
            own = triple[0] * own + triple[1] * own**3 + triple[2] * own**5
        for view in views(g):
            assert_close(tilemark.newton_schulz(view, steps, coefficients=triple), u * own[..., None, :] @ v, "float32")
    assert (tilemark.newton_schulz(g) == tilemark.newton_schulz(g, coefficients=[(3.4445, -4.775, 2.0315)])).all()


CALLS = [
    lambda x, out: tilemark.scan(x, out=out),
    lambda x, out: tilemark.scan(x, "max", 0, True, out),
    lambda x, out: tilemark.linear_scan(x, x, out=out),
    lambda x, out: tilemark.matmul(x, x, out),
    lambda x, out: tilemark.newton_schulz(x, out=out),
]


@pytest.mark.parametrize("call", CALLS)
def test_out_may_be_any_view_and_may_overlap_an_input(call):
    x = normal(200, 200) / 4
    expected = call(x, None)
    for out in views(np.full_like(x, np.nan)):
        assert call(x, out) is out and (out == expected).all()
    for shift in (0, 1, -200, 39_999):
        room = np.zeros(3 * x.size, x.dtype)
        own, out = (room[start : start + x.size].reshape(x.shape) for start in (x.size, x.size + shift))
        own[...] = x
        assert (call(own, out) == expected).all()
    own = x.copy()
    assert (call(own, own.T) == expected).all()


def test_empty_arrays_and_those_of_no_dimension():
    assert tilemark.scan(np.ones((0, 3), "float32")).shape == (0, 3)
    assert tilemark.newton_schulz(np.ones((0, 3), "float32")).shape == (0, 3)
    assert tilemark.scan(np.array(2.5), "prod") == 2.5


X = np.ones((2, 3), "float32")


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda: tilemark.scan([1.0]), TypeError, "x is a list"),
        (lambda: tilemark.scan(np.ma.masked_array(X)), TypeError, "MaskedArray"),
        (lambda: tilemark.scan(X.astype(complex)), TypeError, "complex128"),
        (lambda: tilemark.scan(X.astype(object)), TypeError, "object"),
        (lambda: tilemark.scan(X.astype("uint64")), TypeError, "uint64"),
        (lambda: tilemark.scan(X.astype(int), "logsumexp"), ValueError, "does not take i64"),
        (lambda: tilemark.scan(np.full(2, 2**62)), ValueError, "overflows int64"),
        (lambda: tilemark.scan(X, "mean"), ValueError, "sum, prod"),
        (lambda: tilemark.scan(X, "linear"), ValueError, "linear_scan"),
        (lambda: tilemark.scan(X, dim=2), ValueError, "use -2 to 1"),
        (lambda: tilemark.scan(X, indices=True), ValueError, "only max and min"),
        (lambda: tilemark.scan(X, out=X.T), ValueError, r"the result is float32 \(2, 3\)"),
        (lambda: tilemark.scan(X, out=X.astype("float64")), ValueError, "out is float64"),
        (lambda: tilemark.scan(X, out=np.broadcast_to(X, X.shape)), ValueError, "read-only"),
        (lambda: tilemark.scan(X, out=[]), TypeError, "out is a list"),
        (lambda: tilemark.scan(np.broadcast_to(X[0, 0], (2**30, 2**30))), ValueError, "limit"),
        (lambda: tilemark.linear_scan(X.T, X), ValueError, "do not broadcast"),
        (lambda: tilemark.linear_scan(X.astype("float64"), X), ValueError, "the gates must be f32"),
        (lambda: tilemark.matmul(X, X), ValueError, "cannot multiply 2x3 by 2x3"),
        (lambda: tilemark.matmul(X, X.T.astype("float64")), ValueError, "one dtype"),
        (lambda: tilemark.matmul(X.astype(int), X.T.astype(int)), TypeError, "only int8"),
        (lambda: tilemark.newton_schulz(X[0]), ValueError, "two dimensions"),
        (lambda: tilemark.newton_schulz(X, -1), ValueError, "0 or more"),
        (lambda: tilemark.newton_schulz(X, 10**9), ValueError, "limit"),
        (lambda: tilemark.newton_schulz(X, eps=0), ValueError, "positive"),
        (lambda: tilemark.newton_schulz(X, coefficients=(1, 2)), ValueError, "coefficients"),
        (lambda: tilemark.newton_schulz(X, coefficients=[]), ValueError, "a triple"),
    ],
)
def test_bad_arguments_name_their_cause(call, kind, cause):
    with pytest.raises(kind, match=cause):
        call()
    assert (X == 1).all()


def test_mangled_layouts_give_a_right_result_or_an_error():
    """Any shape and strides that stay within an array, with any arguments."""
    random, room, results = np.random.default_rng(7), normal(4096), 0
    for _ in range(3000):
        shapes = [random.choice([0, 1, 1, 2, 5, 5, 17], random.integers(0, 4)) for _ in range(2)]
        strides = [random.choice([0, 4, 4, 8, 20, 68, -4, -20], len(shape)) for shape in shapes]
        a, b = (np.lib.stride_tricks.as_strided(room[2000:], *own) for own in zip(shapes, strides, strict=True))
        dim = int(random.integers(-4, 4))
        try:
            expected = (
                np.asarray(a.astype("float64") @ b) if dim % 2 else np.cumsum(a, dim // 2, "float64").reshape(a.shape)
            )
        except ValueError:
            with pytest.raises(ValueError):
                tilemark.matmul(a, b) if dim % 2 else tilemark.scan(a, dim=dim // 2)
            continue
        np.testing.assert_allclose(
            tilemark.matmul(a, b) if dim % 2 else tilemark.scan(a, dim=dim // 2), expected, 1e-5, 1e-4
        )
        results += 1
    assert results > 1000
