"""`wherry tune`. Which candidate wins depends on times, so no test here does."""

import json
import signal
import subprocess

import pytest

from harness.docs import run_page, run_python
from harness.lab import Lab, wait_until
from harness.models import assert_outputs_match, onnxruntime_outputs
from harness.tuning import INPUTS, records_in, tried_in, write_network


@pytest.fixture
def model(tmp_path):
    return write_network(tmp_path)


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records"


@pytest.fixture
def started(wherry, model, records):
    """Starts tuning, and returns once some trials are saved."""
    processes = []

    def start(*flags):
        command = [wherry.path, "tune", model, "-o", records, "--threads", "1", "--json", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, env=wherry.env, text=True, **pipes))
        wait_until(lambda: len(tried_in(records)) > 3, 120)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("target", ["host", "vulkan"])
def test_the_tuned_model_is_right(wherry, model, records, target):
    found = wherry.json("tune", model, "-t", target, "-o", records, "--budget", 3)
    assert found["candidates"] == len(tried_in(records)) > 0
    assert None not in tried_in(records).values()
    assert found["tuned_ms"] <= found["default_ms"]
    outputs = wherry.run(model, INPUTS, "-t", target, "--tuning", records)
    assert_outputs_match(outputs, onnxruntime_outputs(model, INPUTS))


def test_it_goes_on_after_ctrl_c(wherry, model, records, started):
    foreign = {"format": 1, "schedules": 0, "target": "t", "threads": 1, "kernel": "k"}
    foreign |= {"use": {"a": "b"}, "ratio": 0.5, "trials": {"a=b": 0.5}}
    records.write_text(json.dumps(foreign))
    process = started()
    process.send_signal(signal.SIGINT)
    assert "the same command goes on" in process.communicate(timeout=60)[1]
    before = tried_in(records)
    found = wherry.json("tune", model, "-o", records, "--threads", 1, "--budget", 0.1)
    after = tried_in(records)
    assert before.items() <= after.items()
    assert len(after) == len(before) + found["candidates"] > len(before)
    assert foreign in records_in(records)


@pytest.mark.slow
def test_a_tracker_lends_every_free_device_and_one_may_die(wherry, records, started, tmp_path):
    with Lab(tmp_path / "lab") as lab:
        tracker = lab.tracker()
        on = f"tracker://{tracker.address}/pi"
        servers = [lab.server("--tracker", tracker.address, "--key", "pi") for _ in range(2)]
        wait_until(lambda: sum(key["free"] for key in wherry.json("devices", "--on", on)) == 2)
        process = started("--on", on)
        wait_until(lambda: wherry.json("devices", "--on", on)[0]["busy"] == 2)
        count = len(tried_in(records))
        wait_until(lambda: len(tried_in(records)) > count + 6, 120)
        servers[0].close()
        output, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    assert json.loads(output).items() >= {"devices": 2, "finished": True}.items()
    assert None not in tried_in(records).values()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-t", "aarch64-linux", "--on", "qemu"], "its times mean nothing"),
        (["--shard", "3/2"], "is not a shard"),
        (["--budget", "-1"], "--budget"),
        (["--tuning", "other"], "append them"),
    ],
)
def test_wrong_usage_is_explained(wherry, model, records, flags, message):
    assert message in wherry.error("tune", model, "-o", records, *flags, status=2)
    assert not records.exists()


@pytest.mark.usefixtures("unsanitized")
def test_the_page(wherry, tmp_path):
    assert "--tuning digits.tuning" in run_page("tuning.md", wherry, tmp_path)
    assert float(run_python("tuning.md", wherry, tmp_path).split()[-1]) > 0
