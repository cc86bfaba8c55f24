"""The package as a guest in someone's process: threads, signals, forks and memory."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import wherry
from harness import ROOT
from harness.lab import cpu_seconds, processes, status_of, wait_until
from harness.models import assert_outputs_match, normal, write_model

DIGITS = ROOT / "examples/digits/digits.onnx"


def descendants(process):
    children = processes(lambda folder: int(status_of(folder.name)[1]) == process)
    return children + [found for child in children for found in descendants(child)]


@pytest.mark.parametrize("shared", [False, True], ids=["an instance each", "one module"])
def test_eight_threads_get_their_own_answers(rows, shared):
    cases = [rows.inputs(40 * seed + 1, seed) for seed in range(8)]
    due = [rows.expected(inputs) for inputs in cases]
    start = threading.Barrier(8)

    def work(inputs, expected):
        runner = rows.module if shared else rows.module.instance(threads=2)
        start.wait()
        for outputs in [runner.run(inputs) for _ in range(50)]:
            assert_outputs_match(outputs, expected)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, cases, due))


def test_other_threads_go_on_during_a_run_but_cannot_enter_its_instance(finished, endless):
    output = finished(
        """
        import os, sys, threading, time, wherry
        instance = wherry.compile(sys.argv[1]).instance()
        runner = threading.Thread(target=instance.run, args=(2**62, [0] * 4))
        runner.start()
        while time.clock_gettime(time.pthread_getcpuclockid(runner.ident)) < 0.1:
            time.sleep(0.01)
        try:
            instance.run(1, [0] * 4)
        except wherry.UsageError as error:
            print(error, flush=True)
        os._exit(0)
        """,
        endless,
    )
    assert "running already" in output


@pytest.mark.parametrize(
    "call",
    [
        "module.run(2**62, x)",
        "wherry.connect().load(module).run(2**62, x)",
        "wherry.bench(module, [np.int64(2**62), x])",
    ],
)
def test_ctrl_c_ends_a_call_and_all_that_it_started(script, endless, call):
    process = script(
        f"""
        import signal, sys, numpy as np, wherry
        signal.signal(signal.SIGINT, signal.default_int_handler)
        module, x = wherry.compile(sys.argv[1]), np.zeros(4, np.float32)
        try:
            print("calling", flush=True)
            {call}
        except KeyboardInterrupt:
            print("then", module.run(1, x)["y"].round(3), flush=True)
            signal.pause()
        """,
        endless,
    )
    assert process.stdout.readline() == "calling\n"

    def busy():
        return sum(map(cpu_seconds, [process.pid, *descendants(process.pid)]))

    before = busy()
    wait_until(lambda: busy() > before + 0.3)
    started = descendants(process.pid)
    process.send_signal(signal.SIGINT)
    with ThreadPoolExecutor(1) as pool:
        line = pool.submit(process.stdout.readline)
        try:
            assert line.result(timeout=30) == "then [1. 1. 1. 1.]\n"
            wait_until(lambda: not processes(lambda folder: int(folder.name) in started))
        finally:
            process.kill()


def test_a_forked_child_runs_and_leaves_its_parent_whole(finished, tmp_path):
    graph = "g (float[256, 256] x) => (float[256, 256] y) { y = MatMul (x, x) }"
    output = finished(
        """
        import os, sys, numpy as np, onnx, wherry
        module = wherry.compile(onnx.load(sys.argv[1]))
        here, there = module.instance(threads=2), wherry.connect().load(module)
        x = np.ones((256, 256), np.float32)
        here.run(x)
        if os.fork() == 0:
            print("child", here.run(x)["y"].mean())
            try:
                there.run(x)
            except wherry.DeviceError as error:
                print(error.hint)
            sys.exit()
        assert os.wait()[1] == 0
        module.save("m.a")
        print("parent", here.run(x)["y"].mean(), there.run(x)["y"].mean())
        """,
        write_model(tmp_path / "m.onnx", graph),
    )
    assert output.splitlines()[-3:] == ["child 256.0", "connect again", "parent 256.0 256.0"]


def test_runs_and_loads_do_not_grow_memory(finished, rows, tmp_path):
    rows.module.save(tmp_path / "rows.so")
    output = finished(
        """
        import os, numpy as np, wherry
        x, bias = np.ones((3, 24), np.float32), np.ones(19)
        module = wherry.load("rows.so")

        def held():
            pages = map(int, open("/proc/self/statm").read().split()[:2])
            counts = (len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task"))
            return np.array([*(count * os.sysconf("SC_PAGE_SIZE") for count in pages), *counts])

        def growth(work, times):
            for _ in range(100):
                work()
            before = held()
            for _ in range(times):
                work()
            print(*held() - before)

        kept = []
        growth(lambda: module.run(x, bias), 100_000)
        growth(lambda: wherry.load("rows.so").run(x, bias), 1000)
        growth(lambda: kept.append(module.run(x, bias)), 10_000)
        """
    )
    runs, loads, hoard = (list(map(int, line.split())) for line in output.splitlines())
    # Python takes its own memory a mebibyte at a time.
    for mapped, resident, descriptors, threads in runs, loads:
        assert mapped <= 1 << 20
        assert resident <= 1 << 18
        assert (descriptors, threads) == (0, 0)
    assert hoard[1] > 1 << 20


def test_importing_loads_no_framework_and_no_llvm_and_exports_one_symbol(finished):
    output = finished(
        """
        import sys, wherry
        print(sorted({"onnx", "torch", "google"} & set(sys.modules)))
        wherry.compile(sys.argv[1])
        print("LLVM" in open("/proc/self/maps").read())
        """,
        DIGITS,
    )
    assert output == "[]\nFalse\n"
    listing = ["nm", "-D", "--defined-only", "-j", wherry._native.__file__]
    assert subprocess.check_output(listing, text=True).split() == ["PyInit__native"]


def test_temporary_files_go_with_their_module(monkeypatch, rows, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    module = wherry.compile(rows.model.read_bytes(), freeze={"bias": normal(19)})
    assert list(tmp_path.iterdir())
    del module
    assert not list(tmp_path.iterdir())
