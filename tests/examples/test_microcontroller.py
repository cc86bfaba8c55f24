import re
import subprocess

from harness.docs import run_page


def test_the_int8_digits_read_a_seven_in_16_kb_without_floats(wherry, tmp_path):
    output = run_page("../examples/microcontroller/README.md", wherry, tmp_path)
    assert re.search(r"probabilities: int8 \[1, 10\]\n +7 ", output)
    assert re.search(r"^this is a 7, \d+% sure$", output, re.MULTILINE)

    def float_routines(model):
        wherry("compile", model, "-t", "sifive-e31", "-o", tmp_path / "code.o")
        command = "riscv64-unknown-elf-nm", tmp_path / "code.o"
        return re.findall(r"__\w*[sd]f\w*", subprocess.check_output(command, text=True))

    assert float_routines(tmp_path / "examples/digits/digits.onnx")
    assert float_routines(tmp_path / "digits-int8.onnx") == []
