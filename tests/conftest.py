import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, ROOT  # noqa: E402
from harness.command import Wherry  # noqa: E402


@pytest.fixture(scope="session")
def wherry(tmp_path_factory):
    """The command, with a compile cache that is private to this run of the tests."""
    return Wherry(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party models, which is not part of the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("needs the models in ../shared")
    return folder


@pytest.fixture(scope="session")
def operator_table(tmp_path_factory):
    """The operator cases as a few batches, each of which has `check(wherry, ...)`."""
    from harness.cases import batches_of
    from harness.operator_table import CASES

    return batches_of(CASES, tmp_path_factory.mktemp("operators"))


@pytest.fixture(scope="session")
def unsanitized():
    """For tests that load the runtime into Python, which lacks the sanitizers' own library."""
    if "WHERRY_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("Python cannot load a sanitized runtime")
