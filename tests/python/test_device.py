import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wherry
from harness import ROOT
from harness.lab import Lab, processes, status_of
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

DIGITS = ROOT / "examples/digits/digits.onnx"
IMAGE = {"image": normal(1, 1, 8, 8)}


@pytest.fixture
def local():
    with wherry.connect() as device:
        yield device


@pytest.mark.parametrize("target", ["riscv64-linux", "cortex-m4"])
def test_an_emulator_takes_the_target_of_its_module(target):
    with wherry.connect("qemu") as board:
        loaded = board.load(wherry.compile(DIGITS, target=target))
        assert_outputs_match(loaded.run(IMAGE), onnxruntime_outputs(DIGITS, IMAGE))
        assert loaded.bench(IMAGE)["instructions"] > loaded.module.info["macs"]
        assert board.info["emulated"]


def test_new_firmware_ends_what_the_old_one_held():
    with wherry.connect("qemu", target="cortex-m4") as board:
        old, new = board.load(DIGITS), board.load(DIGITS)
        assert_outputs_match(new.run(IMAGE), onnxruntime_outputs(DIGITS, IMAGE))
        with pytest.raises(wherry.UsageError, match="other firmware"):
            old.run(IMAGE)


def test_a_server_with_a_token(rows, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    with Lab(tmp_path / "lab") as lab:
        on = f"tcp://{lab.server(token='sesame').address}"
        with pytest.raises(wherry.DeviceError, match="token"):
            wherry.connect(on)
        with wherry.connect(on, token_file=tmp_path / "token") as device:
            loaded = device.load(rows.model, threads=1)
            cases = [rows.inputs(count) for count in range(1, 9)]
            with ThreadPoolExecutor(4) as pool:
                for inputs, outputs in zip(cases, pool.map(loaded.run, cases), strict=True):
                    assert_outputs_match(outputs, rows.expected(inputs))
            timing = loaded.bench(cases[0], seconds=0)
            assert (timing["runs"], timing["threads"]) == (5, 1)
            assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["p90_ms"]


def test_tensors_stay_on_the_device(local, tmp_path):
    graph = "g (float[n] x, float[1] step) => (float[n] y) { y = Add (x, step) }"
    loaded = local.load(write_model(tmp_path / "m.onnx", graph))
    value = local.tensor(np.float32([1, 2, 3]))
    for _ in range(1000):
        value = loaded.run(value, [1])["y"]
    assert isinstance(value, wherry.DeviceTensor)
    assert value.numpy().tolist() == [1001, 1002, 1003]

    other = local.zeros(3)
    value.write([5, 6, 7])
    assert loaded.run_into({"y": other}, x=value, step=[-1])["y"] is other
    assert np.asarray(other).tolist() == [4, 5, 6]


def test_tensors_that_do_not_fit_are_refused(local, rows):
    loaded, inputs = local.load(rows.module), rows.inputs()
    freed = local.tensor(inputs["x"])
    freed.free()
    with wherry.connect() as second:
        for x, error, cause in [
            (freed, wherry.UsageError, "was freed"),
            (second.tensor(inputs["x"]), wherry.UsageError, "another device"),
            (local.zeros((3, 24), np.int32), wherry.InputError, r"was given int32 \[3, 24\]"),
            (normal(3, 23), wherry.InputError, r"was given float32 \[3, 23\]"),
        ]:
            with pytest.raises(error, match=cause):
                loaded.run(x, inputs["bias"])
    with pytest.raises(wherry.InputError, match=r"cannot write an array of \[2\]"):
        local.zeros(3).write([1, 2])
    with pytest.raises(wherry.InputError, match="no tensor of complex64"):
        local.zeros(3, np.complex64)
    assert_outputs_match(loaded.run(inputs), rows.expected(inputs))


def test_failures_name_the_device_and_the_users_file(local, endless):
    with pytest.raises(wherry.UsageError, match="pigeon"):
        wherry.connect("pigeon://loft")
    with pytest.raises(wherry.UsageError, match="no target yet"):
        wherry.connect("qemu").zeros(3)
    with pytest.raises(wherry.DeviceError, match=r"(?s)local: .*digits\.onnx.*riscv64-linux"):
        local.load(wherry.compile(DIGITS, target="riscv64-linux"))
    with pytest.raises(wherry.DeviceError, match=r"no answer within 0\.3 s"):
        wherry.connect(timeout=0.3).load(endless).run(2**62, [0] * 4)
    local.close()
    with pytest.raises(wherry.DeviceError, match="is closed"):
        local.zeros(3)


def test_a_worker_that_dies_is_an_error(rows):
    def children():
        return set(processes(lambda folder: int(status_of(folder.name)[1]) == os.getpid()))

    before = children()
    with wherry.connect() as device:
        loaded = device.load(rows.module)
        (worker,) = children() - before
        os.kill(worker, signal.SIGKILL)
        with pytest.raises(wherry.DeviceError, match="lost the connection to local"):
            loaded.run(rows.inputs())
