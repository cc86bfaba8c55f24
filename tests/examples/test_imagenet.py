import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.slow
def test_trained_resnet18_names_what_is_in_real_photos(wherry, shared, tmp_path):
    """Fetches the weights from Hugging Face."""
    script = ROOT / "examples/imagenet/classify.py"
    cats = ("tabby, tabby cat", "tiger cat", "Egyptian cat")
    for photo, classes in (("chelsea.png", cats), ("coffee.png", ("espresso",))):
        command = [sys.executable, script, shared / "models/real" / photo, "--folder", tmp_path]
        text = subprocess.check_output(command, env=wherry.env, text=True, timeout=600)
        assert text.splitlines()[1].split(maxsplit=2)[2] in classes
