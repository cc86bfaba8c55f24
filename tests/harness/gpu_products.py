"""Seeded products and convolutions of float16 and of bytes, for a GPU's features. Their operands
are small whole numbers, so every order of sums gives the same bits."""

import numpy as np

from harness.cases import Case, Weight

DEPTHS = [4, 8, 12, 16, 20, 32, 48, 72, 136]


def window_of(random):
    """A convolution's attributes, the shape of its filter, and its input's channels and pixels."""
    groups, depth = random.choice([1, 1, 1, 2, 3]), random.choice(DEPTHS[:6])
    taps, pads = random.integers(1, 4, 2), random.integers(0, 2, 4)
    attributes = (
        f"group={groups}, pads={pads.tolist()}, strides={random.integers(1, 3, 2).tolist()},"
        f"dilations={random.integers(1, 3, 2).tolist()}"
    )
    columns = random.choice([1, 5, 8, 12, 20, 34, 40])
    return attributes, (groups * columns, depth, *taps), groups * depth, random.integers(5, 40, 2)


def matrix_of(random):
    """Rows, depth and columns."""
    return (
        random.choice([1, 9, 70, 301, 700]),
        random.choice(DEPTHS),
        random.choice([1, 7, 12, 32, 50, 68]),
    )


def of_halves(seed):
    """Under --precision f16 the first product stores float16, which the second reads."""
    random = np.random.default_rng(seed)

    def whole(most, *shape):
        return random.choice([*range(-most, 0), *range(1, most + 1)], shape).astype(np.float32)

    if seed % 3 == 0:
        rows, depth, columns = matrix_of(random)
        batches = [2] * random.integers(2)
        x, first, second = (*batches, rows, 3), (3, depth), (*batches, depth, columns)
        nodes = "a = MatMul(x, v); b = Max(a, low); p = MatMul(b, w)"
    else:
        attributes, second, channels, pixels = window_of(random)
        x, first, operator = (random.integers(1, 3), 3, *pixels), (channels, 3, 1, 1), "Conv"
        if seed % 6 == 1:
            operator = "ConvTranspose"
            second = (channels, second[0] * second[1] // channels, *second[2:])
        nodes = f"a = Conv(x, v); b = Max(a, low); p = {operator}<{attributes}>(b, w)"
    constants = {"v": whole(1, *first), "w": whole(4, *second) / 64, "low": np.float32(-9)}
    operands = {name: Weight(np.asarray(value)) for name, value in constants.items()}
    return Case(f"halves{seed}", f"{nodes}; y = Neg(p)", operands | {"x": whole(5, *x)})


def of_bytes(seed):
    random = np.random.default_rng(seed)
    kind = [np.int8, np.uint8][random.integers(2)]

    def anything(dtype, *shape):
        return random.integers(0, 256, shape, np.uint8).view(dtype)

    if seed % 3 == 0:
        rows, depth, columns = matrix_of(random)
        x, w = (rows, depth), (depth - random.choice([0, 0, 1, 3]), columns)
        nodes = "s = Slice(x, start, end, last); y = MatMulInteger(s, w, zero)"
        constants = {"start": np.array([0]), "end": np.array(w[:1]), "last": np.array([1])}
    else:
        attributes, w, channels, pixels = window_of(random)
        x, constants = (1, *pixels, channels), {}
        nodes = f"t = Transpose<perm=[0,3,1,2]>(x); y = ConvInteger<{attributes}>(t, w, zero)"
    # ONNX's reference is too slow for a convolution, and ONNX Runtime's sums need 7-bit weights.
    is_convolution = len(w) == 4
    w = anything(np.int8, *w) >> int(is_convolution)
    constants |= {"w": w, "zero": anything(kind, 1).reshape(())}
    operands = {name: Weight(value) for name, value in constants.items()}
    operands["x"] = anything(kind, *x)
    return Case(f"bytes{seed}", nodes, operands, by_specification=not is_convolution)
