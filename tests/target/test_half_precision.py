"""--precision f16 on Armv8.2, under QEMU."""

import pytest

from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

INPUTS = {"x": normal(1, 16, 9, 9)}


@pytest.fixture
def network(tmp_path):
    return write_model(
        tmp_path / "m.onnx",
        """g (float[1,16,9,9] x) => (float[1,10] y) {
            a = Conv(x, wa)
            b = HardSwish(a)
            c = Conv<pads=[1,1,1,1], group=24>(b, wc)
            d = Sigmoid(c)
            e = Conv<pads=[1,1,1,1]>(d, we)
            f = Add(e, b)
            p = MaxPool<kernel_shape=[3,3], strides=[3,3]>(f)
            flat = Flatten(p)
            y = MatMul(flat, m)
        }""",
        wa=normal(24, 16, 1, 1) / 4,
        wc=normal(24, 1, 3, 3) / 3,
        we=normal(24, 24, 3, 3) / 15,
        m=normal(216, 10) / 15,
    )


def test_it_takes_fewer_instructions_and_stays_close(wherry, network):
    whole = ["-t", "raspberry-pi-5", "--on", "qemu"]
    half = [*whole, "--precision", "f16"]
    due = onnxruntime_outputs(network, INPUTS)
    assert_outputs_match(wherry.run(network, INPUTS, *half), due, tolerance=1e-2)
    assert wherry.json("check", network, *half)["ok"]
    before, after = (wherry.json("bench", network, *how)["instructions"] for how in (whole, half))
    assert after < before


def test_a_cpu_without_it_computes_in_float32(wherry, network):
    flags = ["-t", "raspberry-pi-4", "--on", "qemu", "--precision", "f16"]
    assert_outputs_match(wherry.run(network, INPUTS, *flags), onnxruntime_outputs(network, INPUTS))
