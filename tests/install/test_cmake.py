"""`cmake --install`, and the runtime built alone, as users' own builds meet them."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from harness import BUILD, ROOT
from harness.docs import run_page

DIGITS = ROOT / "examples/digits/digits.onnx"
AARCH64 = """
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
"""
CLANG = "set(CMAKE_C_COMPILER clang-22)\nset(CMAKE_CXX_COMPILER clang++-22)\n"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
# It prints the class of the picture on its standard input.
STATIC_APP = """
#include "digits.h"
#include <stdio.h>
static _Alignas(DIGITS_ARENA_ALIGN) uint8_t arena[DIGITS_ARENA_BYTES];
int main(void) {
  float image[64], scores[10];
  if (fread(image, sizeof image, 1, stdin) != 1 || digits_run(arena, image, scores))
    return 1;
  int best = 0;
  for (int i = 1; i < 10; ++i)
    best = scores[i] > scores[best] ? i : best;
  printf("class %d\\n", best);
}
"""


@pytest.fixture
def run(wherry, tmp_path):
    picture = Image.open(ROOT / "examples/digits/seven.png").convert("L")
    (np.asarray(picture, np.float32) / 255).tofile(tmp_path / "seven.bin")

    def finish(*command, status=0):
        with open(tmp_path / "seven.bin") as seven:
            result = subprocess.run(
                command, cwd=tmp_path, env=wherry.env, stdin=seven, capture_output=True, text=True
            )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return finish


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, unsanitized):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    install = ["cmake", "--install", BUILD, "--prefix", folder / "first"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def write_project(folder, body):
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C CXX)\nset(CMAKE_CXX_STANDARD 20)\n"
        f"find_package(wherry 0.1 REQUIRED)\n{body}\n"
    )


def test_the_install_page(wherry, prefix, tmp_path):
    said = run_page("install.md", wherry, tmp_path, {"PREFIX": str(prefix)})
    assert said.splitlines().count("class 7") == 2


def test_a_cross_build_gets_its_own_target_and_follows_the_model(prefix, run, tmp_path):
    shutil.copy(DIGITS, tmp_path)
    (tmp_path / "app.c").write_text(STATIC_APP)
    (tmp_path / "aarch64.cmake").write_text(AARCH64)
    write_project(tmp_path, "add_executable(app app.c)\nwherry_add_model(app digits.onnx STATIC)")
    package = f"-Dwherry_DIR={prefix}/lib/cmake/wherry"
    run("cmake", "-GNinja", "-S.", "-Bbuild", "--toolchain", tmp_path / "aarch64.cmake", package)
    run("ninja", "-Cbuild")
    assert run(*QEMU, "build/app") == "class 7\n"
    assert "no work to do" in run("ninja", "-Cbuild")

    (tmp_path / "digits.onnx").write_text("no model")
    assert "digits.onnx' is not an ONNX model" in run("ninja", "-Cbuild", status=1)
    unknown = run("cmake", "-DWHERRY_TARGET=arm46", "build", status=1)
    assert "no target named 'arm46'" in " ".join(unknown.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("toolchain", "emulator"), [(AARCH64, QEMU), (CLANG, [])], ids=["gcc", "clang"]
)
def test_the_runtime_builds_alone(wherry, run, tmp_path, toolchain, emulator):
    (tmp_path / "toolchain.cmake").write_text(toolchain)
    cmake = ["cmake", "-GNinja", "--toolchain", tmp_path / "toolchain.cmake"]
    run(*cmake, "-S", ROOT / "runtime/standalone", "-Bruntime")
    assert "warning" not in run("ninja", "-j2", "-Cruntime")
    run("cmake", "--install", "runtime", "--prefix", "sdk")

    source = ROOT / "examples/cpp/classify.cpp"
    write_project(tmp_path, f"add_executable(app {source})\nwherry_add_model(app {DIGITS})")
    package = f"-Dwherry_DIR={tmp_path}/sdk/lib/cmake/Wherry"
    run(*cmake, "-S.", "-Bbuild", package, f"-DWHERRY_COMMAND={wherry.path}")
    run("ninja", "-Cbuild")
    assert run(*emulator, "build/app", "build/digits.so", "seven.bin") == "class 7\n"
