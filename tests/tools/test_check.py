import numpy as np
import pytest

from harness.faulty import miscompiled


def test_a_sound_module_passes_at_every_layer(wherry, small):
    report = wherry.json("check", small.model)
    assert (report["ok"], report["first_difference"]) == (True, None)
    assert {"first", "second", "third", "scores"} <= {layer["name"] for layer in report["layers"]}


@pytest.mark.parametrize("part", ["a constant in the code", "a weight"])
def test_a_corrupted_kernel_is_named(small, tmp_path, part):
    value, layer = (
        (small.weights["w3"][1, 2, 0, 0], "third")
        if part == "a weight"
        else (np.float32(0.3173), "second")
    )
    wherry = miscompiled(tmp_path, small.model, value, value * 2)

    report = wherry.json("check", small.model, status=1)
    assert (report["ok"], report["first_difference"]) == (False, layer)
    np.savez(tmp_path / "due.npz", **small.expected)
    for flags in ([], ["--expect", tmp_path / "due.npz"]):
        message = wherry("check", small.model, "-i", small.archive, *flags, status=1).stderr
        assert f"the first layer that differs from the reference is '{layer}'" in message


@pytest.mark.parametrize("kind", ["model", "module"])
def test_expect_holds_the_outputs_to_the_tolerance(wherry, small, tmp_path, kind):
    due, scores = tmp_path / "due.npz", small.expected["scores"]
    command = ["check", getattr(small, kind), "-i", small.archive, "--expect", due]
    np.savez(due, scores=scores)
    wherry(*command)

    offset = 1e-3 * max(abs(scores[0, 3]), np.median(np.abs(scores)))
    np.savez(due, scores=scores + offset * np.eye(1, 5, 3, dtype=np.float32))
    message = wherry(*command, status=1).stderr
    assert "the output 'scores' differs" in message
    assert "at [0, 3]" in message
    wherry(*command, "--rtol", 2e-3)
    wherry(*command, "--atol", 2 * offset)
    wherry(*command, "--atol", offset / 2, status=1)


@pytest.mark.parametrize(
    "scores", [np.full((1, 5), np.nan), np.zeros((5, 1)), np.zeros((1, 5), int)], ids=str
)
def test_no_tolerance_excuses_nan_or_another_shape_or_type(wherry, small, tmp_path, scores):
    np.savez(tmp_path / "due.npz", scores=scores)
    flags = ["-i", small.archive, "--expect", tmp_path / "due.npz", "--atol", 1e30]
    assert "'scores' differs" in wherry("check", small.module, *flags, status=1).stderr


def test_a_module_has_no_reference(wherry, small):
    assert "--expect" in wherry.error("check", small.module)
