"""A multiplier that is worked out in the wrong precision shows in one result of thousands."""

import numpy as np
import pytest

from harness import tflite


@pytest.mark.parametrize("dtype", ["int16", "int8", "uint8"])
@pytest.mark.parametrize(("name", "options"), [("MUL", "Mul"), ("ADD", "Add"), ("SUB", "Sub")])
def test_arithmetic_has_literts_bits_at_any_scale(wherry, tmp_path, name, options, dtype):
    model = tflite.Model()
    g = model.main
    fields = {"pot_scale_int16": False} if name in ("ADD", "SUB") else {}
    for a, b, y in g.random.uniform(1, 3, (12, 3)):
        operands = [g.input((1 << 16,), dtype, -reach, reach) for reach in (a, b)]
        g.output(g.op(name, operands, tflite.spanning(dtype, -y, y), options, **fields))
    path = model.save(tmp_path / "m.tflite")
    np.testing.assert_equal(wherry.run(path, g.feeds), tflite.Reference(path)(g.feeds))
