"""ONNX Runtime's quantisers and NNCF's, in each setting that their guides advise."""

import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from engines import Arrays
from quantize_data import samples_in

os.environ["NNCF_CI"] = "1"  # No telemetry.

Quantizer = Callable[[Path, Path, Path], None]
"""From a float model and a folder of samples, to a file."""


class Reader:
    def __init__(self, folder: Path) -> None:
        self.samples = samples_in(folder)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


def with_opset(path: Path, least: int) -> onnx.ModelProto:
    """A scale for each channel takes opset 13, and 16 bits or blocks take 21."""
    model = onnx.load(path)
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if opset < least:
        model = onnx.version_converter.convert_version(model, least)
        model.ir_version = max(
            model.ir_version,
            onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True),
        )
    return model


def onnxruntime(model: Path, samples: Path | None, output: Path, **settings: Any) -> None:
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        raised, prepared = Path(folder, "raised.onnx"), Path(folder, "prepared.onnx")
        onnx.save(with_opset(model, 13), raised)
        quantization.quant_pre_process(raised, prepared, skip_symbolic_shape=True)
        if samples is None:
            quantization.quantize_dynamic(prepared, output, per_channel=True, **settings)
        else:
            quantization.quantize_static(
                prepared, output, Reader(samples), per_channel=True, **settings
            )


def nncf(model: Path, samples: Path, output: Path, **settings: Any) -> None:
    import nncf

    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(sys.stderr):
        data = nncf.Dataset(list(samples_in(samples)))
        onnx.save(nncf.quantize(with_opset(model, 13), data, **settings), output)


def nncf_weights(model: Path, _samples: Path, output: Path) -> None:
    import nncf

    # ONNX Runtime cannot run what it makes of a convolution's weights.
    ignored = nncf.IgnoredScope(types=["Conv"], validate=False)
    with contextlib.redirect_stdout(sys.stderr):
        onnx.save(nncf.compress_weights(with_opset(model, 21), ignored_scope=ignored), output)


def peers(transformer: bool) -> dict[str, Quantizer]:
    from nncf import ModelType, QuantizationPreset
    from onnxruntime.quantization import CalibrationMethod, QuantType

    static = partial(onnxruntime, activation_type=QuantType.QUInt8)
    if transformer:
        products = ["MatMul", "Gemm", "Gather"]
        return {
            "ONNX Runtime, static": partial(static, op_types_to_quantize=products),
            "ONNX Runtime, dynamic": lambda model, _, output: onnxruntime(
                model, None, output, op_types_to_quantize=products
            ),
            "NNCF, SmoothQuant": partial(nncf, model_type=ModelType.TRANSFORMER),
            "NNCF, weights only": nncf_weights,
        }
    return {
        "ONNX Runtime, static": static,
        "ONNX Runtime, percentile": partial(static, calibrate_method=CalibrationMethod.Percentile),
        "ONNX Runtime, int16": partial(
            static, activation_type=QuantType.QUInt16, extra_options={"UseQDQContribOps": True}
        ),
        "NNCF, static": partial(nncf, preset=QuantizationPreset.MIXED),
    }
