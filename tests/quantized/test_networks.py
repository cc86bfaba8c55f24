"""Whole int8 networks, held to ONNX Runtime as the benchmark holds them."""

import pytest

from engines import LeftOut
from subjects import Catalog


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v3_small", "resnet18", "vit_tiny"])
def test_the_difference_is_within_twice_that_of_quantising(wherry, tmp_path, name):
    subject = Catalog(tmp_path).subject(f"{name}_int8")
    subject.check(list(wherry.run(subject.model, subject.inputs).values()))
    blank = {name: 0 * x for name, x in subject.inputs.items()}
    with pytest.raises(LeftOut, match="it is off by"):
        subject.check(list(wherry.run(subject.model, blank).values()))
