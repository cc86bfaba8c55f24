"""The real driver, and the real DSP library under QEMU, with a mock of FastRPC between them."""

import os
import re
import subprocess
from functools import partial

import numpy as np
import pytest

from harness import BUILD, ROOT
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.shell_devices import AdbHost

DIGITS = ROOT / "examples/digits/digits.onnx"
IMAGE = {"image": normal(1, 1, 8, 8) / 4}

# Three instances of one module, with no limit on threads, one and too many. They take turns, or
# with a third argument run at once. It prints each run's best digit, and any error or warning.
APP = r"""
#include <wherry/runtime.hpp>
#include <algorithm>
#include <cstdio>
#include <thread>

void run(wherry::Instance& model) try {
  model.run();
  auto scores = model.output<float>("probabilities");
  std::printf("%d\n", int(std::ranges::max_element(scores) - scores.begin()));
} catch (const std::exception& error) {
  std::string what = error.what();
  std::printf("%s\n", what.substr(0, what.find('\n')).c_str());
}

int main(int argc, char** argv) try {
  auto module = wherry::Module::load(argv[1]);
  std::vector<float> image(64);
  std::fread(image.data(), sizeof(float), 64, stdin);
  std::vector<wherry::Instance> models;
  for (unsigned threads : {0, 1, 16}) {
    wherry::InstanceOptions options = {.threads = threads, .dsp_folder = argv[2]};
    options.log = [](void*, int32_t level, const char* text) {
      if (level == WHERRY_LOG_WARNING)
        std::printf("%s\n", text);
    };
    models.emplace_back(module, options).set_input("image", image);
  }
  std::vector<std::jthread> threads;
  for (size_t turn = 0; turn < 2 * models.size() && argc == 3; ++turn)
    run(models[turn % models.size()]);
  for (size_t at = 0; at < models.size() && argc > 3; ++at)
    threads.emplace_back([&, at] { for (int turn = 0; turn < 10; ++turn) run(models[at]); });
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
}
"""
LOAD, PLAN, RUN, UNLOAD, STATE = 2, 3, 4, 6, 7
CALLS = [LOAD] * 3 + [PLAN, RUN] * 3 + [RUN] * 3 + [UNLOAD] * 3


@pytest.fixture(scope="module")
def module(wherry, tmp_path_factory):
    path = tmp_path_factory.mktemp("module") / "digits.so"
    wherry("compile", DIGITS, "-t", "hexagon-v68", "-o", path)
    return path


@pytest.fixture(scope="module")
def app(wherry, module, tmp_path_factory, unsanitized):
    """Runs a user's program, built on the SDKs, and gives its lines."""
    sdk = tmp_path_factory.mktemp("sdk")
    wherry("sdk", "-o", sdk)
    wherry("sdk", "-t", "hexagon-v68", "-o", sdk)
    (sdk / "app.cpp").write_text(APP)
    build = "c++ -std=c++20 -w -Iinclude app.cpp lib/libwherry_runtime.a -pthread -ldl -o app"
    subprocess.run(build.split(), cwd=sdk, check=True)

    def run(env, *flags, folder=sdk / "lib/dsp"):
        printed = subprocess.check_output(
            [sdk / "app", module, folder, *flags],
            input=IMAGE["image"].tobytes(),
            env=os.environ | env,
            timeout=60,
        )
        return printed.decode().splitlines()

    return run


@pytest.fixture(scope="module")
def digit():
    return str(onnxruntime_outputs(DIGITS, IMAGE)["probabilities"].argmax())


def test_one_module_gives_the_same_bits_under_qemu_and_through_fastrpc(wherry, dsp, module):
    outputs = wherry.run(module, IMAGE, env=dsp.env())
    assert_outputs_match(outputs, onnxruntime_outputs(DIGITS, IMAGE))
    emulated = wherry.run(module, IMAGE, "--on", "qemu")
    assert outputs["probabilities"].tobytes() == emulated["probabilities"].tobytes()


def test_an_app_makes_one_call_an_inference_and_leaves_nothing(wherry, dsp, module, app, digit):
    assert app(dsp.env()) == [digit] * 6
    calls = [[int(n) for n in re.findall(r"\d+", line)] for line in dsp.events("invoke")]
    assert [method for method, _ in calls] == CALLS
    assert max(copied for _, copied in calls) < 600, "only messages lie outside shared memory"
    assert len(dsp.events("rpcmem_alloc")) == len(dsp.events("rpcmem_free"))
    assert dsp.events("dl") == ["dlopenbuf", "dlclose"]
    votes = CALLS.count(LOAD) + CALLS.count(RUN)
    assert dsp.events("vote") == ["vote for 100 and 100", "vote for 0 and 0"] * votes

    # The DSP has four vector units.
    stated = wherry.json("inspect", module)["stack_bytes"]
    stacks = [int(line.split()[-1]) for line in dsp.events("thread")]
    assert len(stacks) == len(dsp.events("joined")) == 4 + 1 + 4
    assert all(stated < stack <= stated + 8320 for stack in stacks)


@pytest.mark.parametrize("call", [1, 2, 4, 7, 10, 14])
def test_a_restart_of_the_dsp_costs_only_the_run_that_meets_it(dsp, app, digit, call):
    lines = app(dsp.env(restart=call))
    errors = [line for line in lines if line != digit]
    assert len(lines) == 6 and len(errors) == (CALLS[call - 1] in (PLAN, RUN))
    assert all("the DSP restarted (FastRPC error 0x68)" in error for error in errors)
    assert len(dsp.events("domain")) == (1 if CALLS[call - 1] == UNLOAD else 2)


def test_instances_on_several_threads_outlast_a_restart(dsp, app, digit):
    lines = app(dsp.env(restart=12), "at once")
    errors = [line for line in lines if line != digit]
    assert len(lines) == 30 and 1 <= len(errors) <= 3
    assert all("the DSP restarted" in error for error in errors)
    assert len(dsp.events("domain")) == 2


@pytest.mark.parametrize("spared", range(5))
def test_a_refused_vector_unit_fails_one_run(dsp, app, digit, spared):
    lines = app(dsp.env(fails="qurt_hvx_lock", spared=spared))
    (error,) = [line for line in lines if line != digit]
    assert len(lines) == 6 and "an HVX unit" in error
    assert len(dsp.events("thread")) == len(dsp.events("joined"))


def test_a_refused_vote_for_clocks_is_logged(dsp, app, digit):
    warning, *answers = app(dsp.env(fails="HAP_power_request"))
    assert "lowest clock: HAP_power_request failed with -1" in warning
    assert answers == [digit] * 6


def test_a_missing_dsp_library_is_named(dsp, app, tmp_path):
    said = "\n".join(app(dsp.env(), folder=tmp_path))
    assert "libwherry_hexagon_skel.so" in said and "0x80000406" in said
    assert "semicolon" in "\n".join(app(dsp.env(), folder="a;b"))


def test_the_folder_is_found_when_dsp_library_path_is_set(dsp, app, digit):
    assert app(dsp.env() | {"DSP_LIBRARY_PATH": "/vendor/dsp/cdsp"}) == [digit] * 6


@pytest.mark.parametrize(
    ("settings", "cause", "cure"),
    [
        ({"fault": "refuse-domain"}, "refused this program a domain", "/dev/fastrpc-cdsp"),
        ({"fault": "no-device"}, "FastRPC error 0x72", "/dev/fastrpc-cdsp"),
        ({"fault": "signed-only"}, "no unsigned protection domain", "CPU"),
        ({"fault": "no-memory"}, "memory to share with the DSP", "/dev/dma_heap"),
        ({"lacks": "dlopenbuf"}, "its system has no dlopenbuf", "CPU"),
        ({"version": 66}, "hexagon-v66, and lacks v68", "compile MODEL -t hexagon-v66"),
        ({"version": 0}, "hexagon-v66, and lacks v68", "compile MODEL -t hexagon-v66"),
        ({"version": 65}, "is a Hexagon v65", "CPU"),
    ],
)
def test_each_refusal_has_a_cause_and_a_cure(wherry, dsp, module, settings, cause, cure):
    message, hint = wherry.error("bench", module, env=dsp.env(**settings)).split("\nhint: ")
    assert cause in message and cure in hint


def test_a_device_with_no_dsp_says_so(wherry, module):
    assert "libcdsprpc.so" in wherry.error("bench", module)
    assert "no Hexagon DSP" in wherry.error("bench", DIGITS, "-t", "hexagon")
    assert "hexagon-v68" in wherry.error("compile", DIGITS, "-t", "hexagon", "-o", module)


@pytest.mark.parametrize("lacks", ["HAP_power_request", "qurt_hvx_lock", "qurt_hvx_get_units"])
def test_optional_imports_may_be_missing(wherry, dsp, module, lacks):
    outputs = wherry.run(module, IMAGE, env=dsp.env(lacks=lacks))
    assert_outputs_match(outputs, onnxruntime_outputs(DIGITS, IMAGE))


@pytest.mark.parametrize(("version", "target"), [(69, "v69"), (71, "v69"), (81, "v79")])
def test_hexagon_alone_means_the_devices_dsp(wherry, dsp, version, target):
    report = wherry.json("bench", DIGITS, "-t", "hexagon", env=dsp.env(version=version))
    assert report["target"] == f"hexagon-{target}"


def test_check_sees_each_layer(wherry, dsp):
    report = wherry.json("check", DIGITS, "-t", "hexagon", env=dsp.env())
    assert report["ok"] and len(report["layers"]) >= 3


def test_threads_share_a_large_product(wherry, dsp, tmp_path):
    graph = "g (float[n,96] x) => (float[n,128] y) { y = MatMul(x, w) }"
    model, inputs = (
        write_model(tmp_path / "m.onnx", graph, w=normal(96, 128)),
        {"x": normal(90, 96)},
    )
    wherry("compile", model, "-t", "hexagon-v73", "-o", tmp_path / "m.so")
    outputs = wherry.run(tmp_path / "m.so", inputs, "--threads", 3, env=dsp.env())
    assert_outputs_match(outputs, onnxruntime_outputs(model, inputs))
    assert len(dsp.events("thread")) == 3
    # The fourth unit is asked for inside the parallel loop, and that part of it goes undone.
    flags = ["--shape", "x=90x96", "--threads", 3]
    said = wherry.error(
        "bench", model, "-t", "hexagon", *flags, env=dsp.env(fails="qurt_hvx_lock", spared=3)
    )
    assert "an HVX unit" in said


def test_sizes_and_errors_that_depend_on_data_come_back(wherry, dsp, tmp_path):
    graph = """g (float[5] x, int64[2] at, int64 n) => (int64[1,?] a, float[2] b, int64[?] c) {
        a = NonZero(x) b = Gather(x, at) c = Range(zero, n, one) }"""
    model = write_model(tmp_path / "m.onnx", graph, zero=np.array(0), one=np.array(1))
    wherry("compile", model, "-t", "hexagon-v66", "-o", tmp_path / "m.so")
    x = np.array([0, 2, 0, 3, 4], np.float32)
    for n in (0, 300_000):
        inputs = {"x": x, "at": np.array([1, -1]), "n": np.array(n)}
        outputs = wherry.run(tmp_path / "m.so", inputs, env=dsp.env())
        assert_outputs_match(outputs, onnxruntime_outputs(model, inputs))
    np.savez(tmp_path / "bad.npz", x=x, at=np.array([1, 9]), n=np.array(1))
    said = wherry.error("run", tmp_path / "m.so", "-i", tmp_path / "bad.npz", env=dsp.env())
    assert "out of range" in said


def test_doctor_tries_the_dsp_and_explains_a_refusal(wherry, dsp):
    no_gpus = {"WHERRY_VULKAN_LIBRARY": "none", "WHERRY_OPENCL_LIBRARY": "none"}
    assert "right answer on the DSP" in wherry("doctor", env=dsp.env() | no_gpus).stdout
    said = wherry("doctor", env=dsp.env(fault="no-device") | no_gpus).stdout
    assert "FastRPC error 0x72" in said and "/dev/fastrpc-cdsp" in said
    result = wherry("doctor", env=dsp.env(fault="refuse-domain") | no_gpus, status=1)
    assert "hexagon-v73" in result.stdout and "right answer on the CPU" in result.stdout
    assert "refused this program a domain" in result.stderr and "hint: check" in result.stderr


def test_adb_places_the_library_and_sets_its_path(wherry, dsp, tmp_path):
    """The device runs Linux, as an RB3 does, since Android's C library cannot be had here."""
    with AdbHost(tmp_path / "adb") as adb:
        device = adb.plug(abi="", env=dsp.env(version=68))
        outputs = wherry.run(DIGITS, IMAGE, "-t", "hexagon", "--on", "adb://", env=adb.env)
        assert_outputs_match(outputs, onnxruntime_outputs(DIGITS, IMAGE))
        (placed,) = device.system.home.glob("dsp-*/*")
        assert placed.read_bytes() == dsp.library.read_bytes()

        phone = adb.plug()
        wherry("doctor", "--on", f"adb://{phone.serial}", env=adb.env)
        assert list(phone.system.home.glob(f"dsp-*/{dsp.library.name}"))


def test_the_dsp_library_has_one_export_and_only_weak_imports(dsp):
    table = subprocess.check_output(["readelf", "-W", "--dyn-syms", dsp.library], text=True)
    rows = re.findall(r" (GLOBAL|WEAK) +DEFAULT +(\w+) (\S+)$", table, re.M)
    assert [name for _, at, name in rows if at != "UND"] == ["wherry_hexagon_skel_handle_invoke"]
    assert {binding for binding, at, _ in rows if at == "UND"} == {"WEAK"}


@pytest.mark.slow
def test_operator_table(wherry, dsp, operator_table, monkeypatch):
    for name, value in dsp.env().items():
        monkeypatch.setitem(wherry.env, name, value)
    for batch in operator_table:
        batch.check(wherry, "-t", "hexagon")


# It prints the sum of the cache after each step, or the error. It resets after two in a row.
CACHE = r"""
#include <wherry/runtime.hpp>
#include <cstdio>

int main(int, char** argv) {
  wherry::Instance model(wherry::Module::load(argv[1]), {.dsp_folder = argv[2]});
  std::vector<float> x(1024, 1);
  model.set_input("x", x);
  for (int step = 0, failures = 0; step < 6; ++step) try {
    model.run();
    std::printf("%g\n", model.output<float>("y")[0] / 1024);
  } catch (const std::exception& error) {
    std::string what = error.what();
    std::printf("%s\n", what.substr(0, what.find('\n')).c_str());
    if (++failures == 2)
      model.reset();
  }
}
"""


@pytest.fixture(scope="module")
def cache_app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    (folder / "app.cpp").write_text(CACHE)
    sources = [f"-I{ROOT}/runtime/include", "app.cpp", BUILD / "lib/libwherry_runtime.a"]
    subprocess.run(["c++", "-std=c++20", *sources, "-o", "app"], cwd=folder, check=True)

    def steps(module, dsp, **settings):
        command = [folder / "app", module, dsp.library.parent]
        env = os.environ | dsp.env(**settings)
        return subprocess.check_output(command, env=env, text=True).splitlines()

    return steps


def test_a_refused_vector_unit_undoes_a_scatter(wherry, dsp, cache_app, tmp_path):
    """The product is shared among threads, each of which asks for a unit."""
    graph = """g (float[1,1024] x, float[16,1024] cache) => (float[1,1] y, float[16,1024] next) {
        next = ScatterND<reduction="add">(cache, row, x)
        sums = MatMul(next, w)
        y = ReduceMax(sums)
    }"""
    constants = {"row": np.int64([[3]]), "w": np.ones((1024, 32), np.float32)}
    model, module = write_model(tmp_path / "m.onnx", graph, **constants), tmp_path / "m.so"
    info = wherry.json("compile", model, "-t", "hexagon-v68", "--state", "next=cache", "-o", module)
    assert info["states"][0]["in_place"]
    for spared in range(3, 8):
        lines = cache_app(module, dsp, fails="qurt_hvx_lock", spared=spared)
        assert [line for line in lines if "an HVX unit" not in line] == list("12345")


def test_undoing_needs_no_vector_unit(wherry, tmp_path):
    graph = """g (int8[1,256] x, float[1,256] y, int64[1,1] at, int8[4,256] a, float[4,256] b)
            => (int8[4,256] next_a, float[4,256] next_b) {
        next_a = ScatterND(a, at, x)  next_b = ScatterND(b, at, y) }"""
    flags = "-t", "hexagon-v68,features=+hvx-qfloat", "--state", "next_*=*", "--dump-ir", tmp_path
    wherry("compile", write_model(tmp_path / "m.onnx", graph), *flags, "-o", tmp_path / "m.so")
    assembly = (tmp_path / "93-assembly.s").read_text()
    code = dict(re.findall(r"^(\w+):(.*?)^\.Lfunc_end", assembly, re.M | re.S))
    reached = ["wherry_undo"]
    for name in reached:
        reached += [callee for callee in re.findall(r"(?:call|jump) (\w+)", code[name])]
    with_vectors = {name for name, text in code.items() if re.search(r"\bv\d+\b", text)}
    assert with_vectors and with_vectors.isdisjoint(reached)
    assert sum(name.startswith("kernel") for name in reached) == 2


def test_a_state_stays_on_the_dsp_until_that_restarts(wherry, dsp, cache_app, tmp_path):
    graph = """g (float[1,1024] x, float[past,1024] cache) => (float[1,1] y, float[all,1024] next) {
        next = Concat<axis=0>(cache, x)
        y = ReduceSum(next)
    }"""
    model = write_model(tmp_path / "m.onnx", graph)
    wherry("compile", model, "-t", "hexagon-v68", "--state", "next=cache", "-o", tmp_path / "m.so")
    steps = partial(cache_app, tmp_path / "m.so", dsp)
    assert steps() == list("123456")
    calls = [[int(n) for n in re.findall(r"\d+", line)] for line in dsp.events("invoke")]
    # The sixth row fits the block, so the last step moves no state.
    assert [method for method, _ in calls[-5:]] == [RUN, PLAN, RUN, STATE, UNLOAD]
    fourth = [at for at, (method, _) in enumerate(calls, 1) if method == RUN][3]
    *before, restarted, lost, after = steps(restart=fourth)
    assert before == list("123") and after == "1"
    assert "the DSP restarted (FastRPC" in restarted and "was lost when the DSP restarted" in lost
