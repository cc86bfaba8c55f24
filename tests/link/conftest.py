import pytest

from harness.models import normal, write_model

pytest.register_assert_rewrite("link.programs")


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """A small classifier with the common layers. Its input is x, of shape [1, 3, 8, 8]."""
    return write_model(
        tmp_path_factory.mktemp("network") / "network.onnx",
        """network (float[1,3,8,8] x) => (float[1,10] y) {
            features = Conv<pads=[1,1,1,1]>(x, w)
            active = Relu(features)
            pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(active)
            flat = Flatten(pooled)
            scores = MatMul(flat, m)
            y = Softmax(scores)
        }""",
        w=normal(8, 3, 3, 3) / 5,
        m=normal(128, 10) / 10,
    )
