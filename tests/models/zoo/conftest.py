import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def exported():
    """The path of a model from export.py, which is kept until the recipes or PyTorch change."""
    sources = [HERE / "export.py", HERE / "catalog.py", ROOT / "scripts/packages/python-torch.txt"]
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    folder = Path(os.environ.get("WHERRY_EXPORTS", BUILD / "exports" / version))
    folder.mkdir(parents=True, exist_ok=True)

    def export(name, exporter):
        item = f"{name}.{exporter}"
        if not (folder / item).exists():
            command = [ROOT / ".venv-torch/bin/python", HERE / "export.py", folder, item]
            subprocess.run(command, check=True, timeout=900)
        return folder / item / "model.onnx"

    return export


@pytest.fixture(params=["torchscript", "dynamo"])
def exporter(request):
    return request.param


@pytest.fixture
def compiled(wherry, tmp_path):
    """Compiles a model with no flags. Modules are large, so they go when the test ends."""
    module = tmp_path / "model.so"

    def compile_model(model):
        wherry("compile", model, "-o", module)
        return module

    yield compile_model
    module.unlink(missing_ok=True)
