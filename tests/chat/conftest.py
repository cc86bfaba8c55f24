import pytest

from harness.chat import Talker


@pytest.fixture(scope="session")
def talker(tmp_path_factory):
    return Talker.seeded(tmp_path_factory.mktemp("talker"))


@pytest.fixture(scope="session")
def module(wherry, talker, tmp_path_factory):
    path = tmp_path_factory.mktemp("module") / "talker.so"
    wherry("compile", talker.folder, "-o", path)
    return path
