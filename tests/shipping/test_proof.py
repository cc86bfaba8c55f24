"""`check --actual`, `check -i FOLDER`, and cycles on a board."""

import json

import numpy as np
import pytest

from harness.models import normal, onnxruntime_outputs

IMAGE = normal(1, 3, 10, 12)


def printed(y):
    return "\r\n".join(f"{value:.7f}," for value in y.ravel()) + "\r\n\r\n"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("y.npy", np.save),
        ("y.npy", lambda path, y: np.save(path, y.ravel())),
        ("y.npz", lambda path, y: np.savez(path, y=y)),
        ("y.bin", lambda path, y: y.tofile(path)),
        ("y.txt", lambda path, y: path.write_bytes(printed(y).encode("utf-8-sig"))),
        ("y.csv", lambda path, y: path.write_bytes(printed(y).encode("utf-16"))),
        ("Y.CSV", lambda path, y: np.savetxt(path, y, fmt='"%.9g"', delimiter=",")),
    ],
)
def test_a_dump_is_judged_in_any_form(wherry, network, tmp_path, name, write):
    np.save(tmp_path / "x.npy", IMAGE)
    command = ["check", network, "-i", tmp_path / "x.npy", "--actual", tmp_path / name]
    y = onnxruntime_outputs(network, {"image": IMAGE})["y"]
    write(tmp_path / name, y)
    assert wherry.json(*command)["ok"]
    y[0, 7] += 0.01
    write(tmp_path / name, y)
    assert "the worst, at [0, 7]" in wherry(*command, status=1).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1 2 3", "it has 3 numbers"), ("1 2\nscore: 3", "'score:', on line 2"), ("", "it is empty")],
)
def test_a_dump_that_is_no_output_is_refused(wherry, network, tmp_path, text, cause):
    np.save(tmp_path / "x.npy", IMAGE)
    (tmp_path / "y.txt").write_text(text)
    flags = ["--actual", tmp_path / "y.txt"]
    assert cause in wherry.error("check", network, "-i", tmp_path / "x.npy", *flags)
    assert "with -i" in wherry.error("check", network, *flags, status=2)


def test_a_data_set_is_counted(wherry, network, tmp_path):
    inputs, answers = tmp_path / "inputs", tmp_path / "answers"
    inputs.mkdir(), answers.mkdir()
    for seed in range(4):
        image = normal(1, 3, 10, 12, seed=seed)
        y = onnxruntime_outputs(network, {"image": image})["y"]
        np.save(inputs / f"{seed}.npy", image)
        np.savez(answers / f"{seed}.npz", y={1: y * 1.01, 2: np.roll(y, 1)}.get(seed, y))
    assert "4 of 4 samples agree" in wherry("check", network, "-i", inputs).stdout

    result = wherry("check", network, "-i", inputs, "--expect", answers, "--json", status=1)
    report = json.loads(result.stdout)
    assert report["differing"] == [str(inputs / "1.npy"), str(inputs / "2.npy")]
    (output,) = report["outputs"]
    assert (output["agreeing"], output["same_top"]) == (2, 3)
    assert output["worst_sample"] == str(inputs / "2.npy")
    (answers / "3.npz").unlink()
    assert "3.npz" in wherry.error("check", network, "-i", inputs, "--expect", answers)


@pytest.mark.parametrize("target", ["riscv32", "riscv64"])
def test_a_board_counts_cycles(wherry, network, tmp_path, target):
    """With -icount, QEMU's cycles are its instructions, which its plugin counts too."""
    wherry("compile", network, "-t", f"{target},board=virt", "-o", tmp_path / "m.elf")
    counted = wherry.json("bench", tmp_path / "m.elf", "--on", "qemu")["instructions"]
    board = f"exec:qemu-system-{target} -M virt -bios none -icount 0 -nographic -kernel {{elf}}"
    cycles = wherry.json("bench", tmp_path / "m.elf", "--on", board)["cycles"]
    assert cycles == pytest.approx(counted, abs=200)
