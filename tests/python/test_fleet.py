"""Tuning and the matrix, through executors."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import wherry
from harness import BUILD
from harness.lab import Lab, wait_until
from harness.models import assert_outputs_match, onnxruntime_outputs
from harness.tuning import INPUTS, tried_in, write_network


def test_a_failure_takes_only_its_own_cell(rows):
    with ThreadPoolExecutor(2) as executor:
        models = {"good": rows.model, "bad": b"nothing"}
        found = wherry.matrix(
            models, ["local", "qemu"], executor=executor, seconds=0.01, target="x86-64"
        )
    assert [(it["model"], it["on"], it["error"] is None) for it in found] == [
        (model, on, model == "good") for on in ["local", "qemu"] for model in models
    ]
    assert found[0]["median_ms"] > 0


def test_tuning_goes_on_without_a_device_that_fails(tmp_path):
    model, records = write_network(tmp_path), tmp_path / "records"
    with ThreadPoolExecutor(2) as executor, pytest.warns(RuntimeWarning, match="without nonsense"):
        found = wherry.tune(model, records, on=["local", "nonsense"], budget=1, executor=executor)
    assert found["candidates"] == len(tried_in(records)) > 0


@pytest.mark.slow
def test_a_dask_worker_may_die_midway(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    model, records = write_network(tmp_path), tmp_path / "records"
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        Lab(tmp_path / "lab") as lab,
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as caller,
    ):
        servers = [lab.server() for _ in range(2)]
        on, executor = [f"tcp://{it.address}" for it in servers], client.get_executor()
        victim = next(iter(client.run(os.getpid).values()))
        tuning = caller.submit(
            wherry.tune, model.read_bytes(), records, on=on, threads=1, executor=executor
        )
        wait_until(lambda: all(server.workers() for server in servers), 120)
        os.kill(victim, signal.SIGKILL)
        found = tuning.result(timeout=600)
        cells = wherry.matrix([model], on, executor=executor, tuning=records, seconds=0.01)
    assert found["finished"]
    assert found["candidates"] == len(tried_in(records)) > 10
    assert [cell["error"] for cell in cells] == [None, None]
    outputs = wherry.compile(model, target=found["target"], tuning=records).run(INPUTS)
    assert_outputs_match(outputs, onnxruntime_outputs(model, INPUTS))
