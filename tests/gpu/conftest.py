import pytest

from harness import gpu_table
from harness.cases import Batch
from harness.gpus import APIS, Gpu, new_lavapipe


@pytest.fixture(scope="session")
def gpus(wherry):
    """By API, the device that this machine prefers."""
    (machine,) = wherry.json("devices")
    return {
        found["api"]: Gpu(wherry, found["api"], found["name"], found["target"])
        for found in machine["gpu_devices"]
        if found["preferred"]
    }


def device_for(api, gpus):
    return gpus.get(api) or pytest.skip(f"needs a driver for {api}")


@pytest.fixture(scope="session", params=APIS)
def gpu(request, gpus):
    return device_for(request.param, gpus)


@pytest.fixture(scope="session", params=["vulkan", pytest.param("opencl", marks=pytest.mark.slow)])
def quick_gpu(request, gpus):
    """For models of many kernels, over which OpenCL's compiler takes seconds."""
    return device_for(request.param, gpus)


@pytest.fixture(scope="session")
def vulkan(gpus):
    return device_for("vulkan", gpus)


@pytest.fixture(scope="session")
def opencl(gpus):
    return device_for("opencl", gpus)


@pytest.fixture(scope="session")
def lavapipe(wherry):
    """Mesa 26's, which has every feature."""
    driver = new_lavapipe()
    (machine,) = wherry.json("devices", env=driver)
    (found,) = (found for found in machine["gpu_devices"] if found["api"] == "vulkan")
    return Gpu(wherry, "vulkan", found["name"], found["target"], driver=driver)


@pytest.fixture(scope="session")
def schedules(tmp_path_factory):
    return Batch.of(gpu_table.CASES, tmp_path_factory.mktemp("schedules") / "schedules.onnx")
