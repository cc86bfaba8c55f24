import re

from harness.docs import run_page


def test_the_bare_metal_page_runs_as_written(wherry, tmp_path):
    assert run_page("bare-metal.md", wherry, tmp_path).count("this is a 7\n") == 2


def test_the_page_on_new_cpus_runs_as_written(wherry, tmp_path):
    output = run_page("new-cpu.md", wherry, tmp_path, env={"T": "riscv64,arch=rv64imafc_zba"})
    assert re.search(r"instructions", output)
    assert "fadd.s" in (tmp_path / "add.s").read_text()


def test_the_page_on_targets_runs_as_written(wherry, tmp_path):
    run_page("targets.md", wherry, tmp_path)
    assert "sifive-u54" in wherry.json("inspect", tmp_path / "digits.so")["target"]
