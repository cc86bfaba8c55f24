"""Text as Windows editors save it. test_run.py has label lists, and server_test.cpp tokens."""

import shutil

import pytest

from harness import ROOT

SPELLINGS = {
    "a byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "UTF-16": lambda text: text.decode().encode("utf-16"),
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "blank lines": lambda text: text + b"\n \n\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_model_in_text_and_a_board_give_the_same_bytes(wherry, tmp_path, spelling):
    board = tmp_path / "board"
    shutil.copytree(ROOT / "boards/mps2-an385", board)
    for part in ("cortex-m.s", "cmsdk-uart.s"):
        shutil.copy(ROOT / "boards/parts" / part, board)
    model = tmp_path / "matmul.mlir"
    shutil.copy(ROOT / "examples/mlir/matmul.mlir", model)

    def firmware():
        wherry("compile", model, "-t", f"cortex-m3,board={board}", "-o", tmp_path / "m.elf")
        return (tmp_path / "m.elf").read_bytes()

    plain = firmware()
    for file in (model, *board.iterdir()):
        file.write_bytes(SPELLINGS[spelling](file.read_bytes()))
    assert firmware() == plain
