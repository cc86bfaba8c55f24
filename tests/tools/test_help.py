"""--help, and completion in real shells."""

import os
import re
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def commands(wherry):
    listed = wherry("--help").stdout.split("\n\n")[2]
    return [line.split()[0] for line in listed.splitlines()]


@pytest.fixture
def shell(wherry, tmp_path):
    def run(name, script):
        if not shutil.which(name):
            pytest.skip(f"needs {name}")
        path = f"{wherry.path.parent}:{os.environ['PATH']}"
        env = {**wherry.env, "PATH": path, "HOME": str(tmp_path)}
        return subprocess.check_output([name, "-c", script], cwd=tmp_path, env=env, text=True)

    return run


def test_every_help_has_examples_whose_flags_exist(wherry, commands):
    assert {"compile", "completion"} <= set(commands)
    for command in commands:
        options, _, examples = wherry(command, "--help").stdout.partition("Examples:\n")
        assert examples.startswith(f"  wherry {command}"), command
        assert "--help" not in examples, command
        for flag in re.findall(r" (--?[a-z][a-z-]*)", examples):
            assert re.search(rf"[ ,]{flag}[ ,]", options), f"{command} {flag}"


def test_completion_offers_what_help_lists(wherry, commands):
    assert wherry("--complete", "").stdout.split() == commands
    for command in commands:
        listed = re.findall(r"^  (?:-\w,)?(--[a-z-]+)", wherry(command, "--help").stdout, re.M)
        assert wherry("--complete", command, "--").stdout.split() == listed
    assert wherry("--complete", "nonsense", "--").stdout == ""
    assert "use bash, zsh or fish" in wherry.error("completion", "csh", status=2)


LINES = {
    "wherry co": ["compile", "completion"],
    "wherry bench m.onnx --pro": ["--profile"],
    "wherry run m.onnx -t cortex-m3": ["cortex-m3", "cortex-m33"],
    "wherry run m.onnx --on q": ["qemu"],
}


@pytest.mark.parametrize("line", LINES)
def test_bash_completes(shell, line):
    script = f"""source <(wherry completion bash)
        COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        _wherry wherry
        echo "${{COMPREPLY[@]}}" """
    assert shell("bash", script).split() == LINES[line]


@pytest.mark.slow
@pytest.mark.parametrize("line", [*LINES, "wherry run po"])
def test_fish_completes(shell, tmp_path, line):
    (tmp_path / "pose.onnx").touch()
    found = shell("fish", f"wherry completion fish | source; complete -C '{line}'")
    assert found.split() == LINES.get(line, ["pose.onnx"])


@pytest.mark.slow
def test_zsh_completes(shell, tmp_path):
    (tmp_path / "pose.onnx").touch()
    script = r"""zmodload zsh/zpty
        zpty inner zsh -f
        zpty -w inner 'autoload compinit; compinit -u; source <(wherry completion zsh)'
        zpty -w inner 'echo re""ady'
        zpty -r inner seen '*ready*'
        zpty -w inner $'wherry be\tpo\t--pro\t--on q\t\C-aecho GOT""IT \C-e END""ED'
        zpty -r inner seen '*GOTIT*ENDED*'
        echo $seen"""
    assert re.search(
        "GOTIT wherry bench pose.onnx --profile --on qemu +ENDED", shell("zsh", script)
    )
