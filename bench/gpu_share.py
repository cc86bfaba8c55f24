"""For gpu.py: a GPU's measured float32 peak, and the share of it that a model reaches."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import onnx

from engines import BUILD
from subjects import Catalog, product_of

# Enough independent sums to hide a multiply-add's latency, and enough of them in a round to hide
# the loop. They converge on 1, and are stored only if they do not, which no compiler can know.
GROUP, SUMS, STEPS, ROUNDS = 128, 8, 8, 256


def opencl_kernel(lanes: int) -> str:
    vector, sums = f"float{lanes}", [f"x{at}" for at in range(SUMS)]
    fractions = ", ".join(f"{at / lanes}f" for at in range(lanes))
    return f"""__kernel void peak(__global float* out, uint first, uint layer) {{
      {vector} seed = (float)get_global_id(0) + ({vector})({fractions}), by = 0.5f + layer;
      {" ".join(f"{vector} {x} = seed + {at}.0f;" for at, x in enumerate(sums))}
      for (int round = 0; round < {ROUNDS}; ++round) {{
        {" ".join(f"{x} = fma({x}, by, by);" for x in sums * STEPS)}
      }}
      if (any({" + ".join(sums)} < 0.0f)) *out = 0.0f; }}"""


def spirv_kernel() -> str:
    def each(line: str, count: int = SUMS) -> str:
        return "\n".join(line.format(at=at, next=at + 1) for at in range(count))

    steps = "\n".join(
        each(f"%x{{at}}_{step + 1} = OpExtInst %vec %glsl Fma %x{{at}}_{step} %by %by")
        for step in range(STEPS)
    )
    return f"""OpCapability Shader
      %glsl = OpExtInstImport "GLSL.std.450"
      OpMemoryModel Logical GLSL450
      OpEntryPoint GLCompute %main "main" %id
      OpExecutionMode %main LocalSize {GROUP} 1 1
      OpDecorate %id BuiltIn LocalInvocationIndex
      OpDecorate %block BufferBlock OpMemberDecorate %block 0 Offset 0
      OpDecorate %out DescriptorSet 0 OpDecorate %out Binding 0
      OpDecorate %words Block OpMemberDecorate %words 0 Offset 4
      %void = OpTypeVoid %function = OpTypeFunction %void %bool = OpTypeBool
      %uint = OpTypeInt 32 0 %float = OpTypeFloat 32 %vec = OpTypeVector %float 4
      %block = OpTypeStruct %float %words = OpTypeStruct %uint
      %to_block = OpTypePointer Uniform %block %to_float = OpTypePointer Uniform %float
      %to_words = OpTypePointer PushConstant %words %to_word = OpTypePointer PushConstant %uint
      %to_id = OpTypePointer Input %uint
      %out = OpVariable %to_block Uniform %id = OpVariable %to_id Input
      %given = OpVariable %to_words PushConstant
      %zero = OpConstant %uint 0 %one = OpConstant %uint 1 %rounds = OpConstant %uint {ROUNDS}
      {each("%f{at} = OpConstant %float {at}", SUMS + 4)}
      %half = OpConstant %float 0.5 %quarter = OpConstant %float 0.25
      %eighth = OpConstant %float 0.125
      %lanes = OpConstantComposite %vec %f0 %half %quarter %eighth
      %main = OpFunction %void None %function
      %entry = OpLabel
      %number = OpLoad %uint %id %start = OpConvertUToF %float %number
      %at_layer = OpAccessChain %to_word %given %zero %layer = OpLoad %uint %at_layer
      %more = OpConvertUToF %float %layer %b = OpFAdd %float %half %more
      %by = OpCompositeConstruct %vec %b %b %b %b
      {each("%s{at} = OpFAdd %float %start %f{at}")}
      {each("%v{at} = OpCompositeConstruct %vec %s{at} %s{at} %s{at} %s{at}")}
      {each("%seed{at} = OpFAdd %vec %v{at} %lanes")}
      %t0 = OpCopyObject %vec %lanes
      OpBranch %loop
      %loop = OpLabel
      %round = OpPhi %uint %zero %entry %next %loop
      {each(f"%x{{at}}_0 = OpPhi %vec %seed{{at}} %entry %x{{at}}_{STEPS} %loop")}
      {steps}
      %next = OpIAdd %uint %round %one %again = OpULessThan %bool %next %rounds
      OpLoopMerge %done %loop None OpBranchConditional %again %loop %done
      %done = OpLabel
      {each(f"%t{{next}} = OpFAdd %vec %t{{at}} %x{{at}}_{STEPS}")}
      %total = OpDot %float %t{SUMS} %by %never = OpFOrdLessThan %bool %total %f0
      OpSelectionMerge %end None OpBranchConditional %never %store %end
      %store = OpLabel
      %where = OpAccessChain %to_float %out %zero OpStore %where %total OpBranch %end
      %end = OpLabel OpReturn OpFunctionEnd"""


def peak_of(api: str, target: str) -> float:
    """In multiply-adds a second. `target` is the device's own `gpu=`."""
    lanes = int(found[1]) if (found := re.search(r"\+lanes:(\d+)", target)) else 4
    with tempfile.TemporaryDirectory() as folder:
        code = Path(folder, "peak")
        if api == "vulkan":
            assemble = ["spirv-as", "--target-env", "vulkan1.0", "-", "-o", str(code)]
            subprocess.run(assemble, input=spirv_kernel(), text=True, check=True)
            subprocess.run(["spirv-val", "--target-env", "vulkan1.0", code], check=True)
        else:
            code.write_text(opencl_kernel(lanes))
        sizes = str(GROUP), str(lanes * SUMS * STEPS * ROUNDS)
        return float(subprocess.check_output([BUILD / "bench/gpu_peak", api, code, *sizes]))


def row_of(name: str, model: Path, api: str, peak: float) -> list[str]:
    def ask(*arguments: object) -> Any:
        command = [str(BUILD / "bin/wherry"), *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command))

    macs, call_ms = ask("inspect", model)["macs"], ask("bench", model, "-t", api)["median_ms"]
    layers = ask("bench", model, "-t", api, "--profile")["layers"]
    kernels_ms = sum(layer["median_ms"] for layer in layers)
    return [name, f"{call_ms:.2f}", f"{kernels_ms:.2f}", f"{1e3 * macs / kernels_ms / peak:.0%}"]


def shares(api: str, target: str, network: str, side: int) -> tuple[float, list[list[str]]]:
    """The peak, and a table. Kernels are timed by the device's clock, without the copies."""
    peak = peak_of(api, target)
    rows = [["model", "call ms", "kernels ms", "share of the peak"]]
    model = Path(network) if network.endswith(".onnx") else Catalog().filled(network)
    rows.append(row_of(model.stem, model, api, peak))
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "product.onnx")
        onnx.save(product_of(side)[0], model)
        rows.append(row_of(f"{side}³ product", model, api, peak))
    return peak, rows
