"""The runtime under ThreadSanitizer, which sees all but a module's own code."""

import subprocess

import pytest

from harness import BUILD, ROOT
from harness.models import normal, onnxruntime_outputs, write_model

GRAPH = """
g (float[n, 256] x) => (float[n, 128] y) {
  hidden = MatMul (x, w1)
  y = MatMul (hidden, w2)
}
"""
ROWS = 64
# Eight threads, each with its own rows of x.bin. With an argument they share an instance.
PROGRAM = r"""
#include <wherry/runtime.hpp>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <optional>
#include <thread>

std::vector<float> read(const char* name, size_t count) {
  std::vector<float> values(count);
  std::fread(values.data(), sizeof(float), count, std::fopen(name, "rb"));
  return values;
}

int main(int argc, char**) {
  const std::vector<float> x = read("x.bin", 8 * ROWS * 256), y = read("y.bin", 8 * ROWS * 128);
  auto module = wherry::Module::load("model.so");
  wherry::Instance shared(module, {.threads = 1});
  std::atomic<long> right = 0, wrong = 0;
  std::vector<std::jthread> threads;
  for (int t = 0; t < 8; ++t)
    threads.emplace_back([&, t] {
      for (int life = 0; life < 5; ++life) {
        wherry::Instance own(life == 4 ? wherry::Module::load("model.so") : module, {.threads = 2});
        wherry::Instance& model = argc > 1 ? shared : own;
        for (int rows : {1, ROWS / 2, ROWS, 7}) {
          model.set_input("x", std::span(x).subspan(t * ROWS * 256, rows * 256));
          model.run();
          const float* due = &y[t * ROWS * 128];
          long near = 0;
          for (float value : model.output<float>("y"))
            near += std::abs(value - *due++) < 1e-4f;
          (near == rows * 128 ? right : wrong).fetch_add(1, std::memory_order_relaxed);
        }
      }
    });
  threads.clear();
  std::printf("%ld right, %ld wrong\n", right.load(), wrong.load());
}
"""


@pytest.mark.slow
def test_eight_threads_share_a_module_and_a_race_would_be_seen(wherry, tmp_path):
    weights = {"w1": normal(256, 256) / 16, "w2": normal(256, 128) / 16}
    model, x = write_model(tmp_path / "model.onnx", GRAPH, **weights), normal(8 * ROWS, 256)
    wherry("compile", model, "-o", tmp_path / "model.so")
    x.tofile(tmp_path / "x.bin")
    onnxruntime_outputs(model, {"x": x})["y"].tofile(tmp_path / "y.bin")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    flags = ["-std=c++20", "-O1", "-g1", "-fsanitize=thread", f"-DROWS={ROWS}", "-w"]
    flags += [f"-I{ROOT}", f"-I{ROOT}/runtime/include"]
    sources = ["main.cpp", BUILD / "runtime/cross/runtime.cpp"]
    subprocess.run(["clang++-22", *flags, *sources, "-o", "main"], cwd=tmp_path, check=True)

    def run(*arguments):
        options = {"cwd": tmp_path, "env": {"TSAN_OPTIONS": "halt_on_error=1"}, "timeout": 100}
        return subprocess.run(["./main", *arguments], capture_output=True, text=True, **options)

    result = run()
    assert (result.stderr, result.stdout) == ("", "160 right, 0 wrong\n")
    assert "ThreadSanitizer: data race" in run("shared").stderr
