"""`exec:` with the board's serial line on a pseudo-terminal, and Renode as a second simulator."""

import os

import pytest

from harness.docs import run_page
from harness.parts import part
from harness.shell_devices import write_script

VIRT = ["-t", "riscv32,board=virt"]


def test_a_simulator_that_links_a_terminal(check_digits, tmp_path):
    # QEMU 7.2 only says which terminal it has made. It then prints more than a pipe holds.
    write_script(
        tmp_path / "simulator",
        'qemu-system-riscv32 -M virt -m 576M -bios none -display none -serial pty -kernel "$1" |\n'
        '{ read -r _ _ _ _ terminal _; seq 100000; ln -s "$terminal" "$2"; cat; }',
    )
    check_digits(*VIRT, "--on", f"exec:{tmp_path}/simulator {{elf}} {{pty}}")


def test_a_simulator_that_ends_is_quoted(wherry, digits):
    on = "exec:sh -c 'echo no such machine; exit 3' {elf} {pty}"
    error = wherry.error("check", digits, *VIRT, "--on", on, timeout=30)
    assert "'sh' exited with status 3" in error
    assert "logged:\n    no such machine" in error


@pytest.mark.slow
def test_renode(wherry, tmp_path):
    prefix = part("renode")
    settings = f"CONDA_PREFIX={prefix} DOTNET_ROOT={prefix}/lib/dotnet HOME={tmp_path}"
    write_script(tmp_path / "bin/renode", f'exec env {settings} {prefix}/bin/renode "$@"')
    path = os.pathsep.join([str(tmp_path / "bin"), str(wherry.path.parent), os.environ["PATH"]])
    said = run_page("../examples/renode/README.md", wherry, tmp_path, {"PATH": path})
    assert said.count("layers match the reference") == 2
