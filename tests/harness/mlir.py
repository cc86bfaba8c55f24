"""Builds one MLIR function out of many small cases, so that one compile checks them all."""

import re

import numpy as np

ELEMENTS = {"bool": "i1", "float16": "f16", "float32": "f32", "float64": "f64", "uint8": "ui8"}


def element(dtype):
    dtype = np.dtype(dtype)
    return ELEMENTS.get(dtype.name, f"i{8 * dtype.itemsize}")


def tensor(array):
    array = np.asarray(array)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element(array.dtype)}>"


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(*shape, dtype=np.int32, low=-100, high=100, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def windows(x, taps, strides=(1, 1), dilations=(1, 1)):
    """[n, h, w, c] as [n, out h, out w, c, tap h, tap w]."""
    spans = [(tap - 1) * dilation + 1 for tap, dilation in zip(taps, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, axis=(1, 2))
    return view[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def assert_close(actual, expected, name=""):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-12}[expected.dtype.itemsize]
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * largest, err_msg=name)


class Cases:
    """Each case is the body of a function, which leaves its answer in %r.

    In its text, $x is the type of the input %x, and $r is the answer's. %empty and %zeros are
    tensors of that type.
    """

    def __init__(self):
        self.functions, self.calls, self.inputs, self.expected = [], [], {}, {}

    def add(self, name, body, expected, **inputs):
        expected = np.asarray(expected)
        types = {key: tensor(value) for key, value in {**inputs, "r": expected}.items()}
        zero = {"f": "0.0", "b": "false"}.get(expected.dtype.kind, "0")
        parameters = ", ".join(f"%{key}: ${key}" for key in inputs)
        text = (
            f"func.func private @{name}({parameters}) -> $r {{\n"
            f"%empty = tensor.empty() : $r\n%zeros = arith.constant dense<{zero}> : $r\n"
            f"{body}\nreturn %r : $r\n}}\n"
        )
        call = (
            f"%{name} = call @{name}({', '.join(f'%{name}_{key}' for key in inputs)})"
            f" : ({', '.join(f'${key}' for key in inputs)}) -> $r\n"
        )
        for texts, new in (self.functions, text), (self.calls, call):
            texts.append(re.sub(r"\$(\w+)", lambda match: types[match[1]], new))
        self.inputs |= {f"{name}_{key}": np.asarray(value) for key, value in inputs.items()}
        self.expected[name] = expected

    def text(self):
        arguments = ", ".join(f"%{name}: {tensor(x)}" for name, x in self.inputs.items())
        results = ", ".join(
            f'{tensor(x)} {{wherry.name = "{name}"}}' for name, x in self.expected.items()
        )
        return (
            f"{''.join(self.functions)}func.func @main({arguments}) -> ({results}) {{\n"
            f"{''.join(self.calls)}return {', '.join(f'%{name}' for name in self.expected)}"
            f" : {', '.join(map(tensor, self.expected.values()))}\n}}\n"
        )

    def check(self, wherry, folder, *args):
        """Holds the compiled code to NumPy, and each of its layers to the reference evaluator."""
        model, inputs = folder / "cases.mlir", folder / "inputs.npz"
        model.write_text(self.text())
        outputs = wherry.run(model, self.inputs, *args)
        for name, expected in self.expected.items():
            assert_close(outputs[name], expected, name)
        np.savez(inputs, **self.inputs)
        assert wherry.json("check", model, "-i", inputs, *args)["ok"]
        return model


def generic(maps, reductions, ins, outs, body):
    """A linalg.generic whose `maps` each list subscripts: "ik" is (i, k), and ["i + j"] is one."""
    loops = sorted(set(re.findall(r"\b[a-z]\b", " ".join(" ".join(m) for m in maps))))
    listed = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(m)})>" for m in maps)
    kinds = ", ".join('"reduction"' if loop in reductions else '"parallel"' for loop in loops)
    given = f"ins({', '.join(f'%{x}' for x in ins)} : {', '.join(f'${x}' for x in ins)})"
    return (
        f"%r = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"
        f" {given if ins else ''} outs({outs} : $r) {{\n{body}\n}} -> $r"
    )
