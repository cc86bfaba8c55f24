"""Models as people download them, on a real picture or their stored inputs."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_dilation

from harness.models import stored_case
from harness.tflite import Model, OpResolverType, Reference, assert_same, schema
from harness.tflite_mediapipe import with_numpy_warps

pytestmark = pytest.mark.slow


def picture(shared, wherry, path, box=None):
    """The astronaut from 0 to 1, with zeros for any fourth channel."""
    (x,) = wherry.json("inspect", path)["inputs"]
    _, height, width, channels = x["shape"]
    image = Image.open(shared / "models/real/astronaut.png").convert("RGB")
    box = box and [edge * image.width for edge in box]
    pixels = np.asarray(image.resize((width, height), box=box), np.float32)[None] / 255
    return {x["name"]: np.pad(pixels, [(0, 0)] * 3 + [(0, channels - 3)])}


def assert_close(ours, theirs):
    """Rounding builds up over a hundred layers, in step with the largest values."""
    for name, value in theirs.items():
        np.testing.assert_allclose(
            ours[name], value, rtol=0, atol=1e-4 * abs(value).max(), err_msg=name
        )


def check(wherry, path, feeds, folder):
    np.savez(folder / "inputs.npz", **feeds)
    wherry("check", path, "-i", folder / "inputs.npz")


def test_selfie_segmentation_follows_literts_default_delegate(wherry, shared, tmp_path):
    path = shared / "models/public/selfie_segmentation.tflite"
    feeds = picture(shared, wherry, path)
    assert_close(wherry.run(path, feeds), Reference(path, OpResolverType.AUTO)(feeds))
    check(wherry, path, feeds, tmp_path)


def test_hair_segmentation_follows_it_but_for_ties_in_a_pool(wherry, shared, tmp_path):
    """Of equal taps, MediaPipe's kernel takes the first by rows and the delegate's by columns."""
    path, model = shared / "models/public/hair_segmentation.tflite", Model()
    model.root = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph, codes = model.root.subgraphs[0], model.root.operatorCodes
    pools = [op for op in graph.operators if b"Argmax" in (codes[op.opcodeIndex].customCode or b"")]
    graph.outputs = [*(op.inputs[0] for op in pools), *graph.outputs]
    path, feeds = model.save(tmp_path / "hair.tflite"), picture(shared, wherry, path)
    ours, theirs = wherry.run(path, feeds), Reference(path, OpResolverType.AUTO)(feeds)
    *pooled, mask = theirs
    clear = np.ones((512, 512), bool)
    for name in pooled:
        size = ours[name].shape[1] // 2
        a, b = (x[name].reshape(size, 2, size, 2, -1).swapaxes(1, 2) for x in (ours, theirs))
        by_rows = a.reshape(size, size, 4, -1).argmax(2)
        by_columns = b.swapaxes(2, 3).reshape(size, size, 4, -1).argmax(2)
        differ = by_rows != np.array([0, 2, 1, 3])[by_columns]
        # The layers after an unpooling see up to five of its windows to each side.
        tied = binary_dilation(differ.any(-1), np.ones((11, 11)))
        clear &= ~tied.repeat(512 // size, 0).repeat(512 // size, 1)
    assert clear.mean() > 0.8
    ours[mask], theirs[mask] = ours[mask][0, clear], theirs[mask][0, clear]
    assert_close(ours, theirs)
    check(wherry, path, feeds, tmp_path)


def test_face_landmarks_follow_litert_and_numpy(wherry, shared, tmp_path):
    path = shared / "models/public/face_landmark_with_attention.tflite"
    feeds = picture(shared, wherry, path, box=(0.28, 0.07, 0.6, 0.39))
    assert_close(wherry.run(path, feeds), with_numpy_warps(path, feeds, tmp_path))
    check(wherry, path, feeds, tmp_path)


def test_int16_keyword_spotting_gives_literts_bits(wherry, shared):
    path = shared / "models/public/ds_cnn_int16.tflite"
    inputs, expected = stored_case(path)
    assert_same(wherry.run(path, inputs, "--round-once"), expected)
