"""The fused operators that ONNX Runtime's optimisers write, against ONNX Runtime."""

import numpy as np
import pytest

from harness.cases import Weight, batches_of
from harness.models import normal
from harness.operator_table import case, weights


def fused(name, outputs, op, **operands):
    """The operands are in the operator's order, and None is one that is left out."""
    names = ", ".join('""' if value is None else key for key, value in operands.items())
    given = {key: value for key, value in operands.items() if value is not None}
    return case(name, f"{outputs} = com.microsoft.{op}({names})", **given)


def int32(*values):
    return np.array(values, np.int32)


X = normal(2, 3, 32)
FLAGS = int32([1, 1, 1, 0, 1], [0, 1, 1, 1, 0])


def elementwise():
    for op in "Gelu", "FastGelu", "QuickGelu":
        yield fused(op, "y", op, x=X)
    for op in "BiasGelu", "FastGelu":
        yield fused(f"{op}_bias", "y", op, x=X, b=weights(32))
    skip = {"x": X, "s": normal(2, 3, 32, seed=1), "g": weights(32)}
    outputs = 'y, "", "", y2'
    yield fused("skip", outputs, "SkipLayerNormalization", **skip, b=normal(32), c=normal(32) * 2)
    yield fused("skip_rms", outputs, "SkipSimplifiedLayerNormalization", **skip, b=normal(32))
    yield case("rms", "y = SimplifiedLayerNormalization(x, g)", x=X, g=weights(32))
    yield fused(
        "embed",
        "y, y2, y3",
        "EmbedLayerNormalization",
        ids=int32([1, 6, 2], [5, 0, 3]),
        segments=int32([0, 0, 1], [0, 1, 1]),
        words=weights(7, 8),
        positions=weights(4, 8),
        kinds=weights(2, 8),
        g=weights(8),
        b=weights(8, seed=2),
        mask=int32([1, 1, 0], [1, 1, 1]),
    )


def products():
    op = "FusedMatMul<alpha=0.5, transA=1, transB=1>"
    yield fused("matmul", "y", op, a=normal(2, 5, 3), b=normal(7, 5))
    op = "FusedMatMul<transBatchA=1, transBatchB=1, transB=1>"
    yield fused("batches", "y", op, a=normal(3, 2, 4, 5), b=normal(7, 2, 4, 5))
    op = 'FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>'
    yield fused("gemm", "y", op, a=normal(3, 5), b=weights(7, 5), c=weights(7))
    op = 'FusedConv<activation="Clip", activation_params=[-1.0, 2.0], pads=[1, 1, 1, 1]>'
    image = normal(1, 4, 5, 5)
    yield fused("conv", "y", op, x=image, w=weights(4, 4, 3, 3), b=weights(4), z=image * 2)


def attention():
    packed = {"x": X, "w": Weight(normal(32, 48) / 6), "b": weights(48)}
    op = "Attention<num_heads=2>"
    for name, mask in {
        "none": None,
        "lengths": int32(2, 3),
        "ranges": int32(2, 3, 0, 1),
        "flags": FLAGS[:, :3].copy(),
        "pairs": int32([[1, 0, 0], [1, 1, 0], [0, 1, 1]], [[1, 1, 1], [0, 1, 0], [1, 0, 1]]),
    }.items():
        yield fused(f"mask_{name}", "y", op, **packed, mask=mask)
    op = "Attention<num_heads=2, qkv_hidden_sizes=[12, 12, 24], scale=0.3>"
    yield fused("widths", "y", op, **packed, mask=None, past=None, bias=normal(1, 2, 3, 3))
    op = "Attention<num_heads=2, unidirectional=1>"
    yield fused("past", "y, y2", op, **packed, mask=FLAGS, past=normal(2, 2, 2, 2, 8))

    op, own = "MultiHeadAttention<num_heads=4>", {"k": X[::-1].copy(), "v": X * X}
    yield fused(
        "cross", "y", op, q=X, k=normal(2, 5, 32), v=normal(2, 5, 16), b=weights(80), m=FLAGS
    )
    yield fused("split", "y", op, q=X, k=normal(2, 4, 5, 8), v=normal(2, 4, 5, 8, seed=1))
    causal = "MultiHeadAttention<num_heads=4, unidirectional=1>"
    for count in 1, 2:
        yield fused(f"causal_{count}", "y", causal, q=X[:, :count].copy(), **own)
    past = {"pk": normal(2, 4, 2, 8), "pv": normal(2, 4, 2, 8, seed=1)}
    op = "MultiHeadAttention<num_heads=4, unidirectional=1>"
    yield fused("cached", "y, y2, y3", op, q=X, **own, b=None, m=None, a=normal(2, 1, 3, 5), **past)


def rotary():
    caches = {"c": weights(9, 4), "s": weights(9, 4, seed=2)}
    yield fused("offset", "y", "RotaryEmbedding", x=X, p=np.array([4]), **caches)
    op = "RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=8>"
    yield fused("partial", "y", op, x=X, p=np.array([[4, 1, 0], [8, 2, 2]]), **caches)


def grouped():
    def step(name, attributes, count, lengths, room, packed=False, **more):
        batch = len(lengths)
        return fused(
            name,
            "y, y2, y3",
            f"GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>",
            q=normal(batch, count, 128 if packed else 64),
            k=None if packed else normal(batch, count, 32),
            v=None if packed else normal(batch, count, 32, seed=1),
            pk=normal(batch, 2, room, 16) if room else None,
            pv=normal(batch, 2, room, 16, seed=1) if room else None,
            n=int32(*lengths) - 1,
            total=np.array(max(lengths), np.int32),
            **more,
        )

    caches = {"c": weights(9, 8), "s": weights(9, 8, seed=2)}
    yield step("prompt", ", softcap=2.0", 4, [4, 4], 0, packed=True)
    yield step("token", ", do_rotary=1", 1, [6, 3], 5, **caches)
    yield step("window", ", local_window_size=2, smooth_softmax=1", 3, [5], 2)
    yield step("roomy", ", do_rotary=1, rotary_interleaved=1", 1, [4, 2], 7, **caches)
    given = np.array([[4, 1, 6], [2, 8, 0]])
    yield step("first_positions", ", do_rotary=1", 3, [3, 3], 0, **caches, p=given)
    yield step("later_positions", ", do_rotary=1", 3, [5], 2, **caches, p=given[:1])
    yield step("token_positions", ", do_rotary=1", 1, [6, 3], 5, **caches, p=given[:, :1].copy())
    nothing = dict.fromkeys(("c", "s", "p"))
    yield step("sink", "", 1, [4], 3, **nothing, bias=normal(1, 4, 1, 4), sink=normal(4))


@pytest.mark.parametrize("family", [elementwise, products, attention, rotary, grouped])
def test_family(wherry, tmp_path, family):
    for batch in batches_of(list(family()), tmp_path):
        batch.check(wherry)
