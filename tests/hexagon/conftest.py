import pytest

from harness.dsp import Dsp


@pytest.fixture
def dsp(tmp_path, unsanitized):
    return Dsp(tmp_path)
