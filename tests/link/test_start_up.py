"""What firmware sets up for a real board. QEMU needs none of it, but traces the registers."""

import json
import re

import pytest

from harness import ROOT

MODEL = ROOT / "examples/mlir/add.mlir"


def board_file(name):
    return json.loads((ROOT / "boards" / name / "board.json").read_text())


def bench_on(wherry, folder, preset, board):
    (folder / "board.json").write_text(json.dumps(board))
    return wherry.json("bench", MODEL, "-t", f"{preset},board=.", "--on", "qemu", cwd=folder)


def trace_of(wherry, folder, preset, name, *events):
    board = board_file(name)
    board["qemu"] += ["-D", "trace", "-d", ",".join(f"trace:{event}" for event in events)]
    bench_on(wherry, folder, preset, board)
    return (folder / "trace").read_text()


@pytest.mark.parametrize(
    ("preset", "board", "vectors", "ccr_bits"),
    [
        ("cortex-m33", "mps2-an505", 0x10000000, [3]),
        ("cortex-m55", "mps3-an547", 0, [3, 16, 17, 18, 19]),
        pytest.param("cortex-m7", "mps2-an500", 0, [3, 16, 17, 18], marks=pytest.mark.slow),
        pytest.param("cortex-m4", "mps2-an386", 0, [3], marks=pytest.mark.slow),
    ],
)
def test_cortex_m(wherry, tmp_path, preset, board, vectors, ccr_bits):
    events = "cmsdk_apb_uart_set_params", "nvic_sysreg_write"
    trace = trace_of(wherry, tmp_path, preset, board, *events)
    assert int(re.findall(r"params set to (\d+) 8N1", trace)[-1]) == pytest.approx(115200, rel=0.01)
    writes = re.findall(r"write addr 0x(\w+) data 0x(\w+)", trace)
    written = {int(address, 16): int(value, 16) for address, value in writes}
    vtor, ccr, iciallu, dcisw = 0xD08, 0xD14, 0xF50, 0xF60
    assert written[vtor] == vectors
    assert [bit for bit in (3, 16, 17, 18, 19) if written[ccr] >> bit & 1] == ccr_bits
    before_ccr = list(written)[: list(written).index(ccr)]
    assert (iciallu in before_ccr and dcisw in before_ccr) == (16 in ccr_bits)


def test_the_hifive1_runs_from_its_crystal_and_gives_the_uart_its_pins(wherry, tmp_path):
    trace = trace_of(wherry, tmp_path, "sifive-e31", "sifive_e", "memory_region_ops_write")
    writes = re.findall(r"addr 0x(\w+) value 0x(\w+)", trace)
    written = {int(address, 16): int(value, 16) for address, value in writes}
    pll, divider, function_on = 0x10008008, 0x10013018, 0x10012038
    assert written[pll] >> 16 & 7 == 7
    assert 16e6 / (written[divider] + 1) == pytest.approx(115200, rel=0.01)
    assert written[function_on] == 3 << 16


def test_a_riscv_core_counts_cycles_even_if_it_starts_with_them_stopped(wherry, tmp_path):
    (tmp_path / "stop.s").write_text("""
        .option arch, +zicsr
        .section .boot, "ax"
        csrwi mcountinhibit, 5
    """)
    board = board_file("virt")
    board["sources"].insert(0, "stop.s")
    assert bench_on(wherry, tmp_path, "riscv32", board)["cycles"] > 0
