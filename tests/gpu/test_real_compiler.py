"""AMD's compiler in Mesa, which needs no GPU, accepts the kernels."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import BUILD


@pytest.fixture
def compile_for_amd():
    drivers = list(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    if not drivers:
        pytest.skip("needs mesa-vulkan-drivers")
    env = {"VK_ICD_FILENAMES": str(drivers[0]), "RADV_FORCE_FAMILY": "navi21"}
    env = os.environ | env | {"RADV_DEBUG": "shaderstats,nocache"}
    return lambda kernels: subprocess.run(
        [BUILD / "tests/gpu/gpu_compile_kernels", *kernels], env=env, capture_output=True, text=True
    )


def kernels_of(wherry, batch, gpu, folder):
    target = f"host,gpu={gpu}"
    wherry(
        "compile", batch.model, "-t", target, "-o", folder.with_suffix(".so"), "--dump-ir", folder
    )
    return list(folder.glob("*.spv"))


def assert_accepted(result, kernels):
    assert result.returncode == 0, result.stderr[-2000:]
    assert result.stderr.count("Spilled VGPRs: 0") == len(kernels) > 0


@pytest.mark.parametrize("gpu", ["vulkan", "vulkan+discrete+int64"])
def test_the_schedules(wherry, compile_for_amd, schedules, tmp_path, gpu):
    kernels = kernels_of(wherry, schedules, gpu, tmp_path / "ir")
    assert_accepted(compile_for_amd(kernels), kernels)
    kernels[0].write_bytes(kernels[0].read_bytes().replace(b"GLSL.std.450", b"GLSL.std.999"))
    assert compile_for_amd(kernels[:1]).returncode != 0


@pytest.mark.slow
def test_the_operator_table(wherry, compile_for_amd, operator_table, tmp_path):
    kernels = [
        kernel
        for at, batch in enumerate(operator_table)
        for kernel in kernels_of(wherry, batch, "vulkan+int64+buffers:8", tmp_path / str(at))
    ]
    print(len(kernels))
    assert_accepted(compile_for_amd(kernels), kernels)
