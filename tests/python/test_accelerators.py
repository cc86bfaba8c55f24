"""GPUs on Mesa's and PoCL's software drivers, and a DSP behind the double of FastRPC."""

import pytest

import wherry
from harness import BUILD
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

STEP = "step (float[8, 8] x) => (float[8, 8] y) { y = MatMul (x, w) }"
APIS = ["vulkan", "opencl"]


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("step") / "step.onnx", STEP, w=normal(8, 8))


def devices_of(module):
    return {kernel["device"] for kernel in module.info["kernels"]}


def test_both_drivers_share_a_process_with_onnxruntime(finished, step):
    finished(
        """
        import sys, wherry
        from harness.models import assert_outputs_match, normal, onnxruntime_runner

        theirs, x = onnxruntime_runner(sys.argv[1]), normal(8, 8)
        instances = []
        for api in "vulkan", "opencl":
            module = wherry.compile(sys.argv[1], target=api)
            once = theirs({"x": x})
            assert_outputs_match(module.run(x), once)

            instances.append(instance := module.instance(gpu=1, batch_length=1))
            first, second = instance.tensor(x), instance.zeros((8, 8))
            instance.run_into({"y": second}, first)
            instance.run_into({"y": first}, second)
            assert_outputs_match({"y": first.numpy()}, theirs({"x": once["y"]}))
        loaded = open("/proc/self/maps").read()
        for name in "libvulkan_lvp", "libpocl", "onnxruntime":
            assert name in loaded, name
        """,
        step,
    )


@pytest.mark.parametrize("api", APIS)
def test_a_device_compiles_for_its_own_gpu(step, api):
    inputs = {"x": normal(8, 8)}
    with wherry.connect(target=api) as device:
        gpus = device.gpus(api)
        loaded = device.load(step, gpu=gpus[-1]["number"], validate=api == "vulkan")
        assert f"gpu={api}+software" in loaded.module.target
        assert devices_of(loaded.module) == {api}
        assert_outputs_match(loaded.run(inputs), onnxruntime_outputs(step, inputs))
        with pytest.raises(wherry.DeviceError, match=f"(?i)local has no {api} device 99"):
            device.load(step, gpu=99)
        with pytest.raises(wherry.DeviceError, match="99"):
            device.load(loaded.module, gpu=99).run(inputs)


def test_the_faster_variant_is_kept(step):
    """A round trip to any GPU takes longer than this product does on the CPU."""
    inputs = {"x": normal(8, 8)}
    module = wherry.compile(step, target=["host,gpu=vulkan+software", "host"])
    instance = module.instance(1, gpu_if_faster=True)
    with wherry.connect() as device:
        loaded = device.load(module, threads=1, gpu_if_faster=True)
        for model in instance, loaded:
            assert_outputs_match(model.run(inputs), onnxruntime_outputs(step, inputs))
        assert "gpu=" not in loaded.bench(inputs, seconds=0)["target"]
        assert "gpu=" in device.load(module, threads=1).bench(inputs, seconds=0)["target"]
    assert "gpu=" not in instance.target
    assert "gpu=" in module.instance(1).target


def test_what_is_missing_or_senseless_is_named(step, rows):
    with wherry.connect() as device:
        with pytest.raises(wherry.DeviceError, match=r"(?s)local: .*libcdsprpc"):
            device.load(step, target="hexagon")
        with pytest.raises(wherry.UsageError, match="metal"):
            device.gpus("metal")
        for options in {"gpu": 0}, {"batch_length": 1.5}, {"cores": [-1]}, {"threads": "two"}:
            with pytest.raises(wherry.UsageError, match=r"cannot be|takes a whole number"):
                device.load(rows.module, **options)
    with pytest.raises(wherry.Error, match="GPU"):
        rows.module.instance().zeros(4)


@pytest.mark.parametrize("on", ["local", "qemu"])
def test_hexagon_is_the_devices_own_dsp(monkeypatch, step, on):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/hexagon"))
    inputs = {"x": normal(8, 8)}
    with wherry.connect(on, target="hexagon") as device:
        loaded = device.load(step)
        assert devices_of(loaded.module) == {"hexagon"}
        assert_outputs_match(loaded.run(inputs), onnxruntime_outputs(step, inputs))
