"""Functions on tensors in linalg and tensor, against NumPy."""

import numpy as np
import pytest

from harness.mlir import Cases, assert_close, floats, generic, integers, windows

MULTIPLY_ADD = """^bb0(%p: f32, %q: f32, %sum: f32):
  %m = arith.mulf %p, %q : f32
  %s = arith.addf %sum, %m : f32
  linalg.yield %s : f32"""
COPY = "^bb0(%p: f32, %o: f32):\n linalg.yield %p : f32"


def named(name, attributes="", outs="%zeros"):
    return f"%r = linalg.{name} {attributes} ins(%a, %b : $a, $b) outs({outs} : $r) -> $r"


def steps(strides, dilations):
    shape = f"tensor<{len(strides)}xi64>"
    strides, dilations = (f"dense<{list(values)}> : {shape}" for values in (strides, dilations))
    return f"{{strides = {strides}, dilations = {dilations}}}"


def products():
    cases = Cases()
    a, b, c = floats(5, 7), floats(7, 19), floats(5, 19)
    cases.add("matmul", named("matmul", outs="%c"), a @ b + c, a=a, b=b, c=c)
    cases.add("matvec", named("matvec"), a @ b[:, 0], a=a, b=b[:, 0])
    cases.add("vecmat", named("vecmat"), a[0] @ b, a=a[0], b=b)
    cases.add("dot", named("dot"), a[0] @ a[1], a=a[0], b=a[1])
    a, b = integers(5, 40, dtype=np.int8), integers(40, 3, dtype=np.int8)
    cases.add("widening", named("matmul"), a.astype(np.int32) @ b, a=a, b=b)
    sizes = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 6, "l": 1}
    for at, formula in enumerate(
        ["bik,bkj->bij", "ki,jk->ji", "bihk,bjhk->bhij", "ikh,hjk->ij", "bik,kj->jbi", "i,j->ij",
         "ik,hj->ij", "il,lj->ij", "ii,ij->j"]
    ):  # fmt: skip
        left, right, out = formula.replace("->", ",").split(",")
        a, b = floats(*map(sizes.get, left)), floats(*map(sizes.get, right), seed=1)
        text = generic(
            [left, right, out], set(left + right) - set(out), "ab", "%zeros", MULTIPLY_ADD
        )
        cases.add(f"einsum{at}", text, np.einsum(formula, a, b), a=a, b=b)
    return cases


def sliding():
    cases = Cases()
    x, f = floats(2, 11, 10, 4), floats(3, 2, 4, 5)
    patches, geometry = windows(x, (3, 2), (2, 1), (1, 3)), steps((2, 1), (1, 3))
    y = np.einsum("nhwcij,ijcf->nhwf", patches, f)
    cases.add("nhwc", named("conv_2d_nhwc_hwcf", geometry), y, a=x, b=f)
    nchw = x.transpose(0, 3, 1, 2)
    cases.add(
        "nchw",
        named("conv_2d_nchw_fchw", geometry),
        y.transpose(0, 3, 1, 2),
        a=nchw,
        b=f.transpose(3, 2, 0, 1),
    )
    y = np.einsum("nhwcij,ijcm->nhwcm", patches, f)
    cases.add("depthwise", named("depthwise_conv_2d_nhwc_hwcm", geometry), y, a=x, b=f)
    f = floats(2, 3, 2, 3, 2)
    y = np.einsum("nhwgcij,gfcij->ngfhw", patches.reshape(2, 5, 7, 2, 2, 3, 2), f)
    cases.add(
        "grouped", named("conv_2d_ngchw_gfchw", geometry), y, a=nchw.reshape(2, 2, 2, 11, 10), b=f
    )
    a, b = floats(20), floats(4)
    cases.add("line", named("conv_1d"), np.correlate(a, b), a=a, b=b)
    flipped = generic([["i - k + 3"], "k", "i"], "k", "ab", "%zeros", MULTIPLY_ADD)
    cases.add("flipped", flipped, np.convolve(a, b, "valid"), a=a, b=b)
    window, first = floats(3, 2), floats(2, 5, 7, 4)
    for name, fold in {"sum": np.add, "max": np.maximum, "min": np.minimum}.items():
        y = fold(fold.reduce(patches, axis=(4, 5)), first)
        cases.add(name, named(f"pooling_nhwc_{name}", geometry, "%c"), y, a=x, b=window, c=first)
    x = integers(2, 11, 10, 4, dtype=np.int8)
    y = windows(x.view(np.uint8), (3, 2), (2, 1), (1, 3)).max(axis=(4, 5)).view(np.int8)
    cases.add("unsigned", named("pooling_nhwc_max_unsigned", geometry), y, a=x, b=window)
    return cases


def maps_and_reductions():
    cases = Cases()
    a, b, row = floats(4, 6), floats(4, 6, seed=1), floats(6)
    cases.add("add", named("add", outs="%empty"), a + b, a=a, b=b)
    cases.add("map", "%r = linalg.map {math.exp} ins(%a : $a) outs(%empty : $r)", np.exp(a), a=a)
    cases.add(
        "softmax",
        "%r = linalg.softmax dimension(0) ins(%a : $a) outs(%empty : $r) -> $r",
        np.exp(a) / np.exp(a).sum(0),
        a=a,
    )
    cases.add(
        "broadcast",
        "%r = linalg.broadcast ins(%a : $a) outs(%empty : $r) dimensions = [1]",
        np.tile(row[:, None], 3),
        a=row,
    )
    cube = floats(2, 3, 4)
    cases.add(
        "transpose",
        "%r = linalg.transpose ins(%a : $a) outs(%empty : $r) permutation = [2, 0, 1]",
        cube.transpose(2, 0, 1),
        a=cube,
    )
    for name, maps, y in [
        ("scattered", ["ijk", "kij"], cube.transpose(2, 0, 1)),
        ("strided", [["1", "2 - i", "2 * j + 1"], "ij"], cube[1, ::-1, 1::2]),
        ("divided", [["0", "i floordiv 4", "i mod 4"], "i"], cube[0].ravel()),
    ]:
        cases.add(name, generic(maps, "", "a", "%empty", COPY), y, a=cube)
    holed = np.where(a > 1, np.nan, a)
    for name, fold, x, first in [
        ("addf", np.add, a, row),
        ("mulf", np.multiply, a, row),
        ("maximumf", np.maximum, holed, row),
        ("minnumf", np.fmin, holed, row),
        ("ori", np.bitwise_or, integers(4, 6), integers(6)),
        ("andi", np.logical_and, a > -1, row > -1),
        ("minsi", np.minimum, integers(4, 6), integers(6)),
    ]:
        text = f"%r = linalg.reduce {{arith.{name}}} ins(%a : $a) outs(%b : $b) dimensions = [0]"
        cases.add(name, text, fold(fold.reduce(x), first), a=x, b=first)
    text = "%r = linalg.reduce {arith.maxnumf} ins(%a : $a) outs(%zeros : $r) dimensions = [0]"
    cases.add("maxnumf", text, np.fmax.reduce(holed, initial=0), a=holed)
    horner = """^bb0(%p: f32, %sum: f32):
      %half = arith.constant 0.5 : f32
      %s = math.fma %sum, %half, %p : f32
      linalg.yield %s : f32"""
    y = np.polyval(cube.reshape(2, 12).T, 0.5).astype(np.float32)
    cases.add("in_order", generic(["ijk", "i"], "jk", "a", "%zeros", horner), y, a=cube)
    lookup = """^bb0(%p: i32, %o: f32):
      %j = linalg.index 1 : index
      %i = arith.index_cast %p : i32 to index
      %rows = arith.constant 4 : index
      %inside = arith.cmpi ult, %i, %rows : index
      %v = scf.if %inside -> f32 {
        %found = tensor.extract %b[%i, %j] : $b
        scf.yield %found : f32
      } else {
        scf.yield %o : f32
      }
      linalg.yield %v : f32"""
    y = np.stack([a[3], 0 * row, a[0]])
    cases.add(
        "lookup", generic(["i", "ij"], "", "a", "%zeros", lookup), y, a=np.int32([3, 99, 0]), b=a
    )
    return cases


def tensor_operations():
    cases = Cases()
    a, b = floats(4, 6), floats(2, 3)
    cases.add("collapse", "%r = tensor.collapse_shape %a [[0, 1]] : $a into $r", a.ravel(), a=a)
    cases.add(
        "expand",
        "%r = tensor.expand_shape %a [[0], [1, 2]] output_shape [4, 2, 3] : $a into $r",
        a.reshape(4, 2, 3),
        a=a,
    )
    cases.add(
        "reshape",
        "%r = tensor.reshape %a(%s) : ($a, $s) -> $r",
        a.reshape(3, 8),
        a=a,
        s=np.int32([3, 8]),
    )
    cases.add("concat", "%r = tensor.concat dim(1) %a, %a : ($a, $a) -> $r", np.hstack([a, a]), a=a)
    at = "%n = tensor.extract %at[] : $at\n%i = arith.index_cast %n : i32 to index\n"
    cases.add(
        "slice",
        at + "%r = tensor.extract_slice %a[%i, 1] [1, 3] [1, 2] : $a to $r",
        a[2, 1::2],
        a=a,
        at=np.int32(2),
    )
    y = a.copy()
    y[1:3, 2:5] = b
    cases.add(
        "insert",
        "%r = tensor.insert_slice %b into %a[1, 2] [2, 3] [1, 1] : $b into $a",
        y,
        a=a,
        b=b,
    )
    cases.add(
        "insert_late",
        at + "%r = tensor.insert_slice %b into %a[1, %i] [2, 3] [1, 1] : $b into $a",
        y,
        a=a,
        b=b,
        at=np.int32(2),
    )
    pad = """%v = arith.constant 7.0 : f32
      %r = tensor.pad %a low[1, 0] high[2, 3] {
      ^bb0(%i: index, %j: index):
        tensor.yield %v : f32
      } : $a to $r"""
    cases.add("pad", pad, np.pad(a, [(1, 2), (0, 3)], constant_values=7), a=a)
    generate = """%r = tensor.generate {
      ^bb0(%i: index, %j: index):
        %v = arith.cmpi ule, %j, %i : index
        tensor.yield %v : i1
      } : $r"""
    cases.add("generate", generate, np.tri(3, 4, dtype=bool))
    constants = """%m = arith.constant dense<[true, false, true]> : tensor<3xi1>
      %c = arith.constant dense<[1.5, 2.5, -3.0]> : $r
      %r = arith.select %m, %c, %a : tensor<3xi1>, $r"""
    cases.add("constants", constants, np.float32([1.5, b[0, 1], -3]), a=b[0])
    loop = """%c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %r = scf.for %k = %c0 to %i step %c2 iter_args(%sum = %zeros) -> $r {
        %row = tensor.extract_slice %a[%k, 0] [1, 6] [1, 1] : $a to $r
        %next = arith.addf %sum, %row : $r
        scf.yield %next : $r
      }"""
    cases.add("loop", at + loop, a[0] + a[2], a=a, at=np.int32(3))
    branch = """%c = tensor.extract %b[] : $b
      %r = scf.if %c -> $r {
        scf.yield %zeros : $r
      } else {
        %n = arith.negf %a : $r
        scf.yield %n : $r
      }"""
    cases.add("branch", branch, -a, a=a, b=np.bool_(False))
    doubling = """%limit = arith.constant 100 : i32
      %r = scf.while (%x = %a) : ($r) -> $r {
        %v = tensor.extract %x[] : $r
        %more = arith.cmpi slt, %v, %limit : i32
        scf.condition(%more) %x : $r
      } do {
      ^bb0(%x: $r):
        %twice = arith.addi %x, %x : $r
        scf.yield %twice : $r
      }"""
    cases.add("doubling", doubling, np.int32(192), a=np.int32(3))
    return cases


@pytest.mark.parametrize("cases", [products, sliding, maps_and_reductions, tensor_operations])
def test_operations(wherry, tmp_path, cases):
    cases().check(wherry, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["aarch64-linux", "riscv64-linux-rvv", "cortex-m4"])
def test_cross_compiled(wherry, tmp_path, target):
    sliding().check(wherry, tmp_path, "-t", target, "--on", "qemu")


def test_one_module_takes_any_size_and_refuses_those_that_do_not_fit(wherry, tmp_path):
    model, module = tmp_path / "any.mlir", tmp_path / "any.so"
    model.write_text("""
      !m = tensor<?x?xf32>
      func.func @f(%a: !m, %b: !m, %c: !m) -> (!m, tensor<?xf32>) {
        %p = linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m) -> !m
        %q = arith.mulf %p, %c : !m
        %flat = tensor.collapse_shape %q [[0, 1]] : !m into tensor<?xf32>
        return %p, %flat : !m, tensor<?xf32>
      }""")
    wherry("compile", model, "-o", module)
    for m, k, n in (1, 1, 1), (7, 33, 70), (3, 0, 2):
        a, b, c = floats(m, k), floats(k, n, seed=1), floats(m, n, seed=2)
        outputs = wherry.run(module, {"a": a, "b": b, "c": c})
        assert_close(outputs["result0"], a @ b + c)
        assert_close(outputs["result1"], ((a @ b + c) * c).ravel())
    # Unlike NumPy, linalg does not broadcast a size of 1.
    np.savez(tmp_path / "in.npz", a=floats(2, 3), b=floats(3, 4), c=floats(1, 4))
    assert "linalg.matmul:4" in wherry.error("run", module, "-i", tmp_path / "in.npz")
