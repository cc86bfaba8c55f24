import pytest

from harness import BUILD, ROOT
from harness.models import normal, write_model
from harness.toolchains import run


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """A small classifier. Its input is image, of shape [1, 3, 10, 12]."""
    return write_model(
        tmp_path_factory.mktemp("network") / "network.onnx",
        """network (float[1,3,10,12] image) => (float[1,10] y) {
            first = Conv<pads=[1,1,1,1]>(image, w)
            active = Relu(first)
            second = Conv<strides=[2,2]>(active, v)
            flat = Flatten(second)
            scores = MatMul(flat, m)
            y = Softmax(scores)
        }""",
        w=normal(16, 3, 3, 3) / 5,
        v=normal(16, 16, 3, 3) / 12,
        m=normal(320, 10) / 18,
    )


@pytest.fixture(scope="session")
def recurrent(tmp_path_factory):
    return write_model(
        tmp_path_factory.mktemp("recurrent") / "recurrent.onnx",
        """cell (float[batch,4] h, float[batch,4] x) => (float[batch,4] y, float[batch,4] next) {
            mixed = MatMul(h, w)
            sum = Add(mixed, x)
            next = Tanh(sum)
            y = Mul(next, next)
        }""",
        w=normal(4, 4),
    )


@pytest.fixture
def app(tmp_path, unsanitized):
    """Builds a C++ program on the runtime, and gives what it prints."""

    def build_and_run(source, *args):
        (tmp_path / "app.cpp").write_text(source)
        library = BUILD / "lib/libwherry_runtime.a"
        flags = ["-std=c++20", "-Wall", "-Wextra", "-pthread", f"-I{ROOT}/runtime/include"]
        run("c++", *flags, "app.cpp", library, "-o", "app", cwd=tmp_path)
        return run(tmp_path / "app", *args, cwd=tmp_path)

    return build_and_run
