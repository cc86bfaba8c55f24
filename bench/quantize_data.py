"""Four trained models, real inputs for each, and the figure that says how much of it is left.

A model's folder holds `model.onnx`, `calibration/` and `unseen/` with an .npz file for each
sample, and `expected/` with what ONNX Runtime makes of each unseen one. No photograph or text is
on both sides.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from engines import BUILD, Arrays, LeftOut
from subjects import ROOT, Array, minilm_file

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

#: Debian's opencv-doc, and below it the pictures of scikit-image and scikit-learn.
OPENCV = Path("/usr/share/doc/opencv-doc")
PHOTOGRAPHS = {
    "calibration": """
        aloeL.jpg apple.jpg baboon.jpg building.jpg butterfly.jpg leuvenA.jpg rubberwhale1.png
        000.jpg scenetext01.jpg scenetext04.jpg 227943776_1.jpg bus_det.jpg cat_det.jpg yolo.jpg
        Background_Subtraction_Tutorial_frame.jpg Bounding_Rects_Circles_Source_Image.jpg
        Threshold_Tutorial_Original_Image.jpg space_shuttle.jpg astra_color.jpg stuff.jpg
        camera.png motorcycle_left.png flower.jpg ab.jpg""",
    "unseen": """
        plant.jpg aero1.jpg board.jpg fruits.jpg home.jpg messi5.jpg orange.jpg smarties.png
        squirrel_cls.jpg licenseplate_motion.jpg 001.jpg home.png scenetext06.jpg 230501201_1.jpg
        aero_det.jpg pexels_double_decker_bus.jpg person_multi_det.jpg bicubicOutput.jpg
        Morphology_1_Tutorial_Erosion_Result.jpg Template_Matching_Original_Image.jpg
        astronaut.png chelsea.png coffee.png rocket.jpg china.jpg""",
}
#: Debian's fortunes-min: quotations, sayings and riddles, of a few words to a few hundred.
TEXTS = Path("/usr/share/games/fortunes")

Run = Callable[[Arrays], list[Array]]
Pairs = list[tuple[Array, Array]]
"""Of each unseen sample: a quantised model's first output, and the float model's."""


def photographs(part: str) -> list[Image.Image]:
    if not OPENCV.exists():
        raise LeftOut("its photographs are not installed; run scripts/setup.sh bench")
    folders = [OPENCV / "examples", OPENCV / "opencv4/html"]
    for package, below in ("skimage", "data"), ("sklearn", "datasets/images"):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin, f"{package} is not installed"
        folders.append(Path(spec.origin).parent / below)
    found = {path.name: path for folder in folders[::-1] for path in sorted(folder.rglob("*.*g"))}
    return [Image.open(found[name]).convert("RGB") for name in PHOTOGRAPHS[part].split()]


def crops(part: str, count: int, side: int) -> Iterator[Array]:
    """Squares of half the shorter side or more, half of them mirrored, as 1x3xHxW from 0 to 1."""
    random, pictures = np.random.default_rng(0), photographs(part)
    for index in range(count):
        picture = pictures[index % len(pictures)]
        size = int(min(picture.size) * random.uniform(0.5, 1))
        x, y = (int(random.integers(extent - size + 1)) for extent in picture.size)
        crop = picture.resize((side, side), Image.Resampling.BILINEAR, (x, y, x + size, y + size))
        pixels = np.asarray(crop, np.float32)[:, :: random.choice([1, -1])]
        yield pixels.transpose(2, 0, 1)[None] / 255


def imagenet_crops(part: str, count: int) -> Iterator[Arrays]:
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[
        ..., None, None
    ]
    return ({"image": np.ascontiguousarray((x - mean) / std)} for x in crops(part, count, 224))


def bgr_crops(part: str, count: int) -> Iterator[Arrays]:
    return ({"input.1": np.ascontiguousarray(x[:, ::-1])} for x in crops(part, count, 352))


def sentences(part: str, count: int) -> Iterator[Arrays]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    if not TEXTS.exists():
        raise LeftOut("its texts are not installed; run scripts/setup.sh bench")
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(128)
    files = [(TEXTS / name).read_text() for name in ("fortunes", "literature", "riddles")]
    texts = sorted(
        {" ".join(text.split()) for file in files for text in file.split("\n%\n")} - {""}
    )
    np.random.default_rng(0).shuffle(texts)
    for text in (texts if part == "calibration" else texts[::-1])[:count]:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def cosines(a: Array, b: Array) -> Array:
    products: Array = (a * b).sum(-1, dtype=float)
    lengths: Array = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return products / lengths


def embedding_cosine(pairs: Pairs) -> float:
    """A sentence's embedding is the mean of its tokens'."""
    return float(np.mean([cosines(got.mean(1), due.mean(1)) for got, due in pairs]))


def token_cosine(pairs: Pairs) -> float:
    return float(np.mean([cosines(got, due).mean() for got, due in pairs]))


def class_token_cosine(pairs: Pairs) -> float:
    return token_cosine([(got[:, 0], due[:, 0]) for got, due in pairs])


def same_top_class(pairs: Pairs) -> float:
    return float(np.mean([got.argmax() == due.argmax() for got, due in pairs]))


def overlap(a: Array, b: Array) -> float:
    """Intersection over union, of two boxes as their corners."""
    both = np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0).prod()
    return float(both / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - both))


def detections(output: Array) -> list[tuple[int, Array]]:
    """FastestDet's classes and boxes, with the thresholds of its own example."""
    cells = output[0].clip(0)
    scores = cells[0] ** 0.6 * cells[5:].max(0) ** 0.4
    found: list[tuple[int, Array]] = []
    for row, column in sorted(np.argwhere(scores > 0.65), key=lambda at: -scores[tuple(at)]):
        cell = output[0, :, row, column]
        centre = (np.array([column, row]) + np.tanh(cell[1:3])) / len(scores)
        half = 0.5 / (1 + np.exp(-cell[3:5]))
        label, box = int(cell[5:].argmax()), np.array([centre - half, centre + half])
        if not any(label == other and overlap(box, kept) > 0.45 for other, kept in found):
            found.append((label, box))
    return found


def detections_kept(pairs: Pairs) -> float:
    """The float model's that have one of the same class over at least half their union."""
    kept: list[bool] = []
    for got, due in pairs:
        found = detections(got)
        kept += [
            any(label == other and overlap(box, near) >= 0.5 for other, near in found)
            for label, box in detections(due)
        ]
    return float(np.mean(kept))


def detections_not_invented(pairs: Pairs) -> float:
    return detections_kept([(due, got) for got, due in pairs])


def export(name: str, path: Path) -> None:
    python = ROOT / ".venv-torch/bin/python"
    if not python.exists():
        raise LeftOut("exporting it takes PyTorch; run scripts/setup.sh torch")
    script = Path(__file__).with_name("quantize_export.py")
    subprocess.run([python, script, name, path], check=True, stdout=sys.stderr)


def copy_fastestdet(path: Path) -> None:
    source = ROOT.parent / "shared/models/real/fastestdet.onnx"
    if not source.exists():
        raise LeftOut(f"it is not in {source.parent}")
    shutil.copyfile(source, path)


def in_onnxruntime(model: Path, exact: bool = True) -> Run:
    """Unless it is `exact`, its sums of bytes may saturate on an x86 CPU without VNNI."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return partial(ort.InferenceSession(model, options).run, None)


def in_wherry(model: Path) -> Run:
    sys.path.insert(0, str(BUILD / "python"))
    import wherry

    options = wherry.SessionOptions()
    options.intra_op_num_threads = 1
    run: Any = wherry.InferenceSession(model, options).run
    return partial(run, None)


def samples_in(folder: Path) -> Iterator[Arrays]:
    return (dict(np.load(file)) for file in sorted(folder.glob("*.npz")))


def write_samples(folder: Path, samples: Iterator[Arrays]) -> None:
    folder.mkdir(parents=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:04}.npz", allow_pickle=False, **sample)


@dataclass(frozen=True)
class Task:
    title: str
    write_model: Callable[[Path], object]
    samples: Callable[[str, int], Iterator[Arrays]]
    calibration: int
    unseen: int
    figures: dict[str, Callable[[Pairs], float]]
    """The first is the one that the tables give."""
    transformer: bool = False

    def prepare(self, folder: Path) -> Path:
        if folder.exists():
            return folder
        draft = folder.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        write_samples(draft / "calibration", self.samples("calibration", self.calibration))
        write_samples(draft / "unseen", self.samples("unseen", self.unseen))
        self.write_model(draft / "model.onnx")
        run = in_onnxruntime(draft / "model.onnx")
        outputs = ({"first": run(sample)[0]} for sample in samples_in(draft / "unseen"))
        write_samples(draft / "expected", outputs)
        return draft.rename(folder)

    def score(self, folder: Path, run: Run) -> dict[str, float]:
        both = zip(samples_in(folder / "unseen"), samples_in(folder / "expected"), strict=True)
        pairs = [(run(sample)[0], due["first"]) for sample, due in both]
        return {name: figure(pairs) for name, figure in self.figures.items()}


TASKS = {
    "minilm": Task(
        "all-MiniLM-L6-v2",
        lambda path: shutil.copyfile(minilm_file(), path),
        sentences,
        calibration=64,
        unseen=150,
        figures={"cosine of embeddings": embedding_cosine, "cosine of tokens": token_cosine},
        transformer=True,
    ),
    "dinov2": Task(
        "DINOv2-small",
        partial(export, "dinov2"),
        imagenet_crops,
        calibration=24,
        unseen=25,
        figures={"cosine of tokens": token_cosine, "cosine of class tokens": class_token_cosine},
        transformer=True,
    ),
    "resnet18": Task(
        "ResNet-18",
        partial(export, "resnet18"),
        imagenet_crops,
        calibration=72,
        unseen=300,
        figures={"same top class": same_top_class},
    ),
    "fastestdet": Task(
        "FastestDet",
        copy_fastestdet,
        bgr_crops,
        calibration=72,
        unseen=300,
        figures={"detections kept": detections_kept, "not invented": detections_not_invented},
    ),
}
