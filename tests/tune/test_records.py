"""--tuning, with records that are written here, so that nothing depends on a time."""

import json

import pytest

from harness.models import assert_outputs_match, onnxruntime_outputs
from harness.tuning import INPUTS, write_network


class Model:
    def __init__(self, wherry, folder, target):
        self.wherry, self.file, self.path = wherry, folder / "records", write_network(folder)
        self.flags = ["-t", target, "--tuning", self.file]
        self.file.write_text("")
        info = wherry.json("inspect", self.path, *self.flags)
        self.target, self.kernels = info["target"], info["kernels"]

    def line(self, use, position=0, **changes):
        record = {"format": 1, "schedules": 1, "target": self.target, "threads": 1}
        record |= {"kernel": self.kernels[position]["kernel"], "use": use}
        return json.dumps(record | {"ratio": 0.9, "trials": {}} | changes) + "\n"

    def compile(self, text):
        """The answers that each layer took, and the warnings."""
        self.file.write_bytes(text.encode())
        result = self.wherry("inspect", self.path, *self.flags, "--json")
        layers = json.loads(result.stdout)["kernels"]
        return [{c["name"]: c["taken"] for c in it["choices"]} for it in layers], result.stderr


@pytest.fixture
def model(wherry, tmp_path):
    model = Model(wherry, tmp_path, "x86-64-v3")
    model.at = next(at for at, it in enumerate(model.kernels) if it["name"] == "point")
    model.tiles = next(c for c in model.kernels[model.at]["choices"] if c["name"] == "tile")[
        "candidates"
    ]
    return model


@pytest.mark.parametrize(
    "target",
    [
        "host",
        "host,gpu=vulkan",
        *(
            pytest.param(t, marks=pytest.mark.slow)
            for t in ["host,gpu=opencl", "raspberry-pi-5", "riscv64-linux-rvv"]
        ),
    ],
)
def test_every_choice_gives_the_right_answer(wherry, tmp_path, target):
    model = Model(wherry, tmp_path, target)
    expected = onnxruntime_outputs(model.path, INPUTS)
    assert sum(len(it["choices"]) for it in model.kernels) >= 5
    for position in range(max(len(it["choices"]) for it in model.kernels)):
        for rank in 1, 2, -1:
            uses = {}
            for at, layer in enumerate(model.kernels):
                for choice in layer["choices"][position : position + 1]:
                    uses[at] = {
                        choice["name"]: choice["candidates"][rank % len(choice["candidates"])]
                    }
            taken, warnings = model.compile(
                "".join(model.line(use, at) for at, use in uses.items())
            )
            assert warnings == ""
            assert all(use.items() <= taken[at].items() for at, use in uses.items())
            on = "local" if target.startswith("host") else "qemu"
            assert_outputs_match(wherry.run(model.path, INPUTS, *model.flags, "--on", on), expected)


@pytest.mark.parametrize("form", ["{}{}", "\ufeff{}\ufeff{}", "\n{}\n \n{}\n\n"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_joined_files_give_the_faster_answer(model, form, ending):
    lines = [
        model.line({"tile": model.tiles[n]}, model.at, ratio=r) for n, r in [(1, 0.9), (2, 0.8)]
    ]
    for order in lines, lines[::-1]:
        taken, warnings = model.compile(form.format(*order).replace("\n", ending))
        assert (taken[model.at]["tile"], warnings) == (model.tiles[2], "")


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"schedules": 0}, "1 stale tuning records"),
        ({"use": {"tile": "99x99"}}, "stale answers"),
        ({"target": "other"}, "some are for -t 'other'"),
        ({"kernel": "other"}, "none of this model's kernels"),
    ],
)
def test_a_record_that_does_not_hold_is_ignored_with_a_warning(model, changes, warning):
    line = model.line(**{"use": {"tile": model.tiles[1]}, "position": model.at} | changes)
    taken, warnings = model.compile(line)
    assert taken[model.at]["tile"] == model.tiles[0]
    assert warning in warnings


@pytest.mark.parametrize(
    "line", ["<<<<<<< HEAD", "[" * 100_000, "{}", '{"format": 1}', "\0"], ids=range(5)
)
def test_a_damaged_line_is_named_and_the_file_is_kept(wherry, model, line):
    model.file.write_text(text := model.line({}) + line)
    assert "line 2 of" in wherry.error("inspect", model.path, *model.flags)
    assert "line 2 of" in wherry.error("tune", model.path, "-o", model.file)
    assert model.file.read_text() == text


def test_a_later_format_is_refused(wherry, model):
    model.file.write_text(model.line({}, format=2))
    assert "later release" in wherry.error("inspect", model.path, *model.flags)
