"""MediaPipe's custom operators in NumPy, written from what its CPU kernels do."""

import numpy as np
from flatbuffers import flexbuffers
from scipy.ndimage import map_coordinates

from harness.tflite import Model, OpResolverType, Reference, schema
from harness.tflite_state import cases
from harness.tflite_table import F32


def bilinear(image, x, y):
    """Pixels outside the image are 0."""
    planes = np.moveaxis(image.astype(float), -1, 0)
    return np.stack([map_coordinates(p, [y, x], order=1, mode="grid-constant") for p in planes], -1)


def transform_tensor(image, matrix, output_height, output_width):
    rows, columns = np.mgrid[:output_height, :output_width] + 0.5
    x, y = (m[0] * columns + m[1] * rows + m[3] - 0.5 for m in matrix[0, :2])
    inside = (x >= 0) & (x <= image.shape[2] - 1) & (y >= 0) & (y <= image.shape[1] - 1)
    return (bilinear(image[0], x, y) * inside[..., None])[None]


def transform_landmarks(points, matrix):
    moved = points[..., :2] @ matrix[0, :2, :2].T + matrix[0, :2, 3]
    return np.concatenate([moved, points[..., 2:]], -1)


def landmarks_to_matrix(landmarks, **options):
    def rotation(angle):
        matrix = np.eye(4)
        matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        return matrix

    def shift(by):
        matrix = np.eye(4)
        matrix[:2, 3] = by
        return matrix

    points = landmarks.reshape(-1, 3)[:, :2].astype(float)
    dx, dy = points[options["right_rotation_idx"]] - points[options["left_rotation_idx"]]
    angle = options["target_rotation_radians"] - np.arctan2(dy, dx)
    turned = points[options["subset_idxs"]] @ rotation(angle)[:2, :2].T
    centre = rotation(-angle)[:2, :2] @ (turned.max(0) + turned.min(0)) / 2
    size = np.array([options["output_width"], options["output_height"]])
    scale = np.ptp(turned, 0) * [options["scale_x"], options["scale_y"]] / size
    return (shift(centre) @ rotation(-angle) @ np.diag([*scale, 1, 1]) @ shift(-size / 2))[None]


WARPS = {
    "Landmarks2TransformMatrix": landmarks_to_matrix,
    "TransformLandmarks": transform_landmarks,
    "TransformTensorBilinear": transform_tensor,
}


def with_numpy_warps(path, feeds, folder):
    """A model's outputs, with LiteRT for all but its warps. Their results become inputs, and it
    runs until those no longer change."""
    model = Model()
    model.root = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph, codes = model.root.subgraphs[0], model.root.operatorCodes
    names = [tensor.name.decode() for tensor in graph.tensors]
    kinds = [WARPS.get((code.customCode or b"").decode()) for code in codes]
    warps, wanted = [op for op in graph.operators if kinds[op.opcodeIndex]], list(graph.outputs)
    made = [op.outputs[0] for op in warps]
    graph.operators = [op for op in graph.operators if op not in warps]
    graph.inputs = [*graph.inputs, *made]
    graph.outputs = list({*wanted, *(at for op in warps for at in op.inputs)} - {*made})
    reference = Reference(model.save(folder / "plain.tflite"), OpResolverType.AUTO)
    guesses = {names[at]: np.zeros(graph.tensors[at].shape, F32) for at in made}
    for _ in range(len(warps) + 1):
        values = guesses | reference(feeds | guesses)
        for op in warps:
            options = {} if op.customOptions is None else flexbuffers.Loads(bytes(op.customOptions))
            result = kinds[op.opcodeIndex](*(values[names[at]] for at in op.inputs), **options)
            values[names[op.outputs[0]]] = result.astype(F32)
        if all(np.array_equal(values[name], guess) for name, guess in guesses.items()):
            return {names[at]: values[names[at]] for at in wanted}
        guesses = {name: values[name] for name in guesses}
    raise AssertionError("the warps did not settle")


def warps(g):
    def warp(name, *operands, **options):
        value = WARPS[name](*(value for _, value in operands), **options)
        custom = flexbuffers.Dumps(options) if options else None
        return g.expect(value, name, [tensor for tensor, _ in operands], custom=custom), value

    image, landmarks, size = (
        g.fed((1, 9, 11, 3)),
        g.fed((1, 8, 3), F32, 1, 8),
        {"output_height": 6, "output_width": 5},
    )
    options = {"left_rotation_idx": 6, "right_rotation_idx": 1, "subset_idxs": [0, 2, 3, 5, 7]}
    options |= {"scale_x": 2.5, "scale_y": 1.25, "target_rotation_radians": 0.5}
    matrix = warp("Landmarks2TransformMatrix", landmarks, **options, **size)
    points, p = g.fed((1, 9, 11, 2), F32, -2, 12)
    return [
        matrix[0],
        warp("TransformTensorBilinear", image, matrix, **size)[0],
        *(warp("TransformLandmarks", g.fed((1, 4, width)), matrix)[0] for width in (2, 3)),
        g.expect(bilinear(image[1][0], p[..., 0], p[..., 1]), "Resampler", [image[0], points]),
    ]


def pools(g):
    # Values repeat, and the first wins. The last row and column of windows hang over the edge.
    a = g.random.integers(-3, 3, (2, 5, 8, 3)).astype(F32)
    padded = np.pad(a, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=-np.inf)
    taps = padded.reshape(2, 3, 2, 3, 3, 3).transpose(0, 1, 3, 5, 2, 4).reshape(2, 3, 3, 3, 6)
    options = np.int32([1, 3, 2, 3, 2, 0, 0, 0]).tobytes()
    best, which = taps.max(-1), taps.argmax(-1)
    pooled = g.expect((best, which + 0.1), "MaxPoolingWithArgmax2D", [g.given(a)], custom=options)
    spread = np.zeros(padded.shape)
    for n, y, x, c in np.ndindex(best.shape):
        row, column = divmod(which[n, y, x, c], 3)
        spread[n, 2 * y + row, 3 * x + column, c] = best[n, y, x, c]
    return [*pooled, g.expect(spread, "MaxUnpooling2D", pooled, custom=options)]


def transposed(g):
    (x, a), k, b = (
        g.fed((1, 4, 3, 2)),
        g.random.uniform(-1, 1, (5, 3, 4, 2)),
        g.random.uniform(-1, 1, 5),
    )
    whole = np.zeros((1, 9, 10, 5)) + b
    for row, column in np.ndindex(4, 3):
        whole[0, 2 * row :, 3 * column :][:3, :4] += np.einsum("ohwi,i->hwo", k, a[0, row, column])
    operands = [x, g.constant(k, F32), g.constant(b, F32)]
    return [
        g.expect(
            value,
            "Convolution2DTransposeBias",
            operands,
            custom=np.int32([padding, 3, 2]).tobytes(),
        )
        for padding, value in ((1, whole[:, :8, :9]), (2, whole))
    ]


IN_NUMPY = {"mediapipe": cases(warps=warps, pools=pools, transposed=transposed)}
