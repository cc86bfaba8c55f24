"""Functions in tosa, against NumPy."""

import numpy as np

from harness.mlir import Cases, assert_close, floats, integers, tensor, windows


def constant(name, value):
    elements = f"dense<{value.tolist()}> : {tensor(value)}"
    return f'%{name} = "tosa.const"() {{values = {elements}}} : () -> {tensor(value)}\n'


def shape(name, *sizes):
    return (
        f"%{name} = tosa.const_shape {{values = dense<{list(sizes)}> : tensor<{len(sizes)}xindex>}}"
        f" : () -> !tosa.shape<{len(sizes)}>\n"
    )


ZERO = constant("z", np.float32([0]))
POINTS = "tensor<1xf32>, tensor<1xf32>"


def test_layers(wherry, tmp_path):
    cases = Cases()
    x, w, bias = floats(1, 9, 8, 4), floats(5, 3, 3, 4), floats(5)
    margins = [(0, 0), (1, 1), (0, 1), (0, 0)]
    patches = windows(np.pad(x, margins), (3, 3), (2, 2))
    steps = "pad = array<i64: 1, 1, 0, 1>, stride = array<i64: 2, 2>"
    convolve = f"%x, %w, %b, %z, %z {{acc_type = f32, {steps}, dilation = array<i64: 1, 1>}}"
    convolve += f" : ($x, $w, $b, {POINTS}) -> $r"
    y = np.einsum("nhwcij,fijc->nhwf", patches, w) + bias
    cases.add("conv", f"{ZERO}%r = tosa.conv2d {convolve}", y, x=x, w=w, b=bias)
    w, bias = floats(3, 3, 4, 2), floats(8)
    y = np.einsum("nhwcij,ijcm->nhwcm", patches, w).reshape(1, 5, 4, 8) + bias
    cases.add("depthwise", f"{ZERO}%r = tosa.depthwise_conv2d {convolve}", y, x=x, w=w, b=bias)
    inside = windows(np.pad(x, margins, constant_values=np.nan), (3, 3), (2, 2))
    steps += ", kernel = array<i64: 3, 3>"
    cases.add(
        "max", f"%r = tosa.max_pool2d %x {{{steps}}} : ($x) -> $r", np.nanmax(inside, (4, 5)), x=x
    )
    cases.add(
        "mean",
        f"{ZERO}%r = tosa.avg_pool2d %x, %z, %z {{acc_type = f32, {steps}}} : ($x, {POINTS}) -> $r",
        np.nanmean(inside, (4, 5)),
        x=x,
    )
    a, b = floats(2, 3, 7), floats(2, 7, 5)
    cases.add(
        "matmul",
        f"{ZERO}%r = tosa.matmul %a, %b, %z, %z : ($a, $b, {POINTS}) -> $r",
        a @ b,
        a=a,
        b=b,
    )
    cases.add("add", "%r = tosa.add %a, %b : ($a, $b) -> $r", a + a[:1, :, :1], a=a, b=a[:1, :, :1])
    cases.add("sigmoid", "%r = tosa.sigmoid %a : ($a) -> $r", 1 / (1 + np.exp(-a)), a=a)
    cases.add(
        "cast",
        "%r = tosa.cast %a : ($a) -> $r",
        np.clip(np.rint(a * 99), -128, 127).astype(np.int8),
        a=a * 99,
    )
    for name in "sum", "max":
        cases.add(
            f"reduce_{name}",
            f"%r = tosa.reduce_{name} %a {{axis = 1 : i32}} : ($a) -> $r",
            getattr(a, name)(1, keepdims=True),
            a=a,
        )
    cases.add(
        "argmax",
        "%r = tosa.argmax %a {axis = 2 : i32} : ($a) -> $r",
        a.argmax(2).astype(np.int32),
        a=a,
    )
    cases.add(
        "transpose",
        "%r = tosa.transpose %a {perms = array<i32: 2, 0, 1>} : ($a) -> $r",
        a.transpose(2, 0, 1),
        a=a,
    )
    cases.add("reverse", "%r = tosa.reverse %a {axis = 1 : i32} : ($a) -> $r", a[:, ::-1], a=a)
    cases.add(
        "concat",
        "%r = tosa.concat %a, %a {axis = 2 : i32} : ($a, $a) -> $r",
        np.dstack([a, a]),
        a=a,
    )
    cases.add(
        "reshape",
        shape("s", 7, 6) + "%r = tosa.reshape %a, %s : ($a, !tosa.shape<2>) -> $r",
        a.reshape(7, 6),
        a=a,
    )
    cases.add(
        "tile",
        shape("s", 1, 2, 3) + "%r = tosa.tile %a, %s : ($a, !tosa.shape<3>) -> $r",
        np.tile(a, (1, 2, 3)),
        a=a,
    )
    at = integers(2, 4, low=0, high=3)
    cases.add(
        "gather",
        "%r = tosa.gather %a, %i : ($a, $i) -> $r",
        np.take_along_axis(a, at[..., None], 1),
        a=a,
        i=at,
    )
    resize = shape("s", 4, 2, 4, 2) + shape("o", -1, -1) + shape("e", 1, 1)
    resize += "%r = tosa.resize %x, %s, %o, %e {mode = NEAREST_NEIGHBOR}"
    resize += " : ($x, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> $r"
    cases.add("resize", resize, x.repeat(2, 1).repeat(2, 2), x=x)
    cases.check(wherry, tmp_path)


def test_a_quantised_layer_is_exact(wherry, tmp_path):
    x, w, bias = (
        integers(1, 6, 6, 3, dtype=np.int8),
        integers(4, 3, 3, 3, dtype=np.int8),
        integers(4),
    )
    centred = np.pad(x.astype(np.int64) - 5, [(0, 0), (1, 1), (1, 1), (0, 0)])
    sums = np.einsum("nhwcij,fijc->nhwf", windows(centred, (3, 3)), w) + bias
    y = np.clip(((sums * 1234567890 + (1 << 37)) >> 38) - 3, -128, 127).astype(np.int8)
    values = {
        "xz": np.int8([5]),
        "wz": np.int8([0]),
        "m": np.int32([1234567890]),
        "s": np.int8([38]),
        "sz": np.int32([0]),
        "yz": np.int8([-3]),
        "w": w,
    }
    body = "".join(constant(name, value) for name, value in values.items())
    body += f"""
      %sums = tosa.conv2d %x, %w, %b, %xz, %wz {{acc_type = i32, pad = array<i64: 1, 1, 1, 1>,
          stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}}
          : ($x, {tensor(w)}, $b, tensor<1xi8>, tensor<1xi8>) -> tensor<1x6x6x4xi32>
      %r = tosa.rescale %sums, %m, %s, %sz, %yz {{scale32 = true, rounding_mode = SINGLE_ROUND,
          per_channel = false, input_unsigned = false, output_unsigned = false}}
          : (tensor<1x6x6x4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> $r"""
    cases = Cases()
    cases.add("layer", body, y, x=x, b=bias)
    cases.check(wherry, tmp_path)


def test_a_free_size_broadcasts_if_it_is_one(wherry, tmp_path):
    model, module = tmp_path / "any.mlir", tmp_path / "any.so"
    model.write_text("""
      !t = tensor<?x4xf32>
      func.func @f(%a: !t, %b: !t) -> !t {
        %sum = tosa.sub %a, %b : (!t, !t) -> !t
        %r = tosa.tanh %sum : (!t) -> !t
        return %r : !t
      }""")
    wherry("compile", model, "-o", module)
    assert len(wherry.json("inspect", module)["kernels"]) == 1
    for m, n in (3, 3), (1, 5), (5, 1):
        a, b = floats(m, 4), floats(n, 4, seed=1)
        assert_close(wherry.run(module, {"a": a, "b": b})["result"], np.tanh(a - b))
