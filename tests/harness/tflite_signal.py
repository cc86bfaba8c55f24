"""TFLite Micro's Signal operators, as cases like those of tflite_table.py. It needs every shape."""

from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from harness.tflite import schema
from harness.tflite_state import cases, lstm
from harness.tflite_table import F32, I8, I16, I32

U32, U64 = "uint32", "uint64"


def op(g, name, inputs, *results, **options):
    """A result is a type and a shape."""
    kinds = [{"dtype": dtype, "shape": shape} for dtype, shape in results]
    return g.op(f"Signal{name}", inputs, kinds, custom=flexbuffers.Dumps(options))


def samples(g, shape, dtype=I16):
    if dtype == F32:
        return g.input(shape, F32, -0.5, 0.5)
    return g.given(g.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype))


def levels(g, count, dtype=U32, edges=()):
    """Unsigned integers of every length."""
    bits = np.iinfo(dtype).bits
    values = g.random.integers(0, 2**bits, count, dtype) >> g.random.integers(0, bits, count, dtype)
    edges = np.array([0, 1, 2, 3, 2**bits - 1, *edges], dtype)
    return g.given(np.concatenate([edges, values[len(edges) :]]))


def typed(dtype):
    return {"T": getattr(schema.TensorType, dtype.upper())}


def transforms(g, dtype, length):
    options = {"fft_length": length, **typed(dtype)}
    return [
        *op(g, "Rfft", [samples(g, (2, length - 1), dtype)], (dtype, (2, length + 2)), **options),
        *op(g, "Irfft", [samples(g, (2, length + 2), dtype)], (dtype, (2, length)), **options),
    ]


def frames(g):
    results = op(g, "Window", [samples(g, (2, 50)), samples(g, 50)], (I16, (2, 50)), shift=14)
    results += op(g, "Energy", [samples(g, 60)], (U32, (30,)), start_index=0, end_index=30)
    low = -32768
    for row in (
        [0] * 5,
        [3, -9, 1, 0, 2],
        [5, 20000, 0, 0, 0],
        [9000, low, -700, -20, 3],
        [1, low, -7, -90, 4],
        [1, 2, 3, low, -5],
    ):
        results += op(g, "FftAutoScale", [g.given(row, dtype=I16)], (I16, (5,)), (I32, ()))
    return results


def features(g):
    count, noise = 2000, {"smoothing": 409, "one_minus_smoothing": 15975, "smoothing_bits": 10}
    noise |= {
        "alternate_smoothing": 983,
        "alternate_one_minus_smoothing": 15401,
        "num_channels": count,
    }
    noise |= {"min_signal_remaining": 819, "spectral_subtraction_bits": 14}
    weights = [g.constant(g.random.integers(-99, 4096, 20), I16) for _ in "ab"]
    bands = [g.constant(v, I16) for v in ([1, 4, 6, 12], [0, 4, 8, 14], [4, 3, 6, 5])]
    wide, channels = levels(g, count, U64, [2**32 - 1, 2**32, 6, 7]), (U32, (count,))
    gains = g.constant(g.random.integers(-300, 2000, 125), I16)
    results = [
        op(g, "FilterBank", [levels(g, 17), *weights, *bands], (U64, (3,)), num_channels=3),
        *(op(g, "FilterBankSquareRoot", [wide, g.given(by, dtype=I32)], channels) for by in (0, 3)),
        *(
            op(
                g,
                "FilterBankSpectralSubtraction",
                [levels(g, count)],
                channels,
                channels,
                clamping=on,
                **noise,
            )
            for on in (False, True)
        ),
        op(g, "PCAN", [levels(g, count), levels(g, count), gains], channels, snr_shift=6),
        *(
            op(
                g,
                "FilterBankLog",
                [levels(g, count)],
                (I16, (count,)),
                input_correction_bits=bits,
                output_scale=scale,
            )
            for bits, scale in ((3, 64), (0, 2900))
        ),
    ]
    return [tensor for some in results for tensor in some]


def when_valid(g, y, valid):
    """TFLite Micro leaves a result that is not valid unwritten."""
    zero = g.constant(np.zeros(y.shape, y.dtype))
    return [g.op("SELECT_V2", [valid, y, zero], {"dtype": y.dtype, "shape": y.shape}), valid]


def streams(g):
    results, flag = [], ("bool", ())
    for size, step, prefill in (7, 3, True), (11, 3, False), (3, 3, False):
        options = {"frame_size": size, "frame_step": step, "prefill": prefill}
        results += when_valid(
            g, *op(g, "Framer", [samples(g, (2, 6))], (I16, (2, 2, size)), flag, **options)
        )
    for left, right, step in (1, 2, 2), (2, 0, 1), (0, 0, 1):
        options = {
            "stacker_left_context": left,
            "stacker_right_context": right,
            "stacker_step": step,
        }
        stack = I16, (4 * (left + right + 1),)
        results += when_valid(
            g, *op(g, "Stacker", [samples(g, 4)], stack, flag, num_channels=4, **options)
        )
    for delay in 0, 3, 9:
        results += op(g, "Delay", [samples(g, (2, 4))], (I16, (2, 4)), delay_length=delay)
    for dtype in I16, F32:
        x = samples(g, (2, 3, 7), dtype)
        results += op(g, "OverlapAdd", [x], (dtype, (2, 6)), frame_step=2, **typed(dtype))
    return results


FAMILIES = {
    "features": cases(frames=frames, features=features),
    "streams": cases(streams=streams),
    "transforms": cases(
        radix_2_and_4=partial(transforms, dtype=I16, length=64),
        radix_3_and_5=partial(transforms, dtype=I16, length=30),
        shortest=partial(transforms, dtype=I16, length=4),
        wide=partial(transforms, dtype=I32, length=24),
        floats=partial(transforms, dtype=F32, length=20),
    ),
    "int16_lstm": cases(int16_lstm=partial(lstm, dtype=I16, stored=I8, cell_clip=1.5)),
}
