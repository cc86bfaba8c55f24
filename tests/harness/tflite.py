"""Writes TFLite models with LiteRT's own schema, and runs them on its reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime as micro

RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
SAME, VALID = 0, 1
SECOND_VERSIONS = (
    "BROADCAST_TO",
    "Landmarks2TransformMatrix",
    "TransformLandmarks",
    "TransformTensorBilinear",
)


@dataclass
class Tensor:
    index: int
    dtype: np.dtype
    shape: tuple = ()
    scale: object = None
    zero: object = 0

    @property
    def type(self):
        """What `Graph.tensor` takes to make another with these numbers' meaning."""
        return {"dtype": self.dtype, "scale": self.scale, "zero": self.zero}


def spanning(dtype, low, high):
    """The type of a tensor for values from `low` to `high`, quantised if it is a narrow integer."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        return {"dtype": dtype}
    if dtype.itemsize == 2:
        return {"dtype": dtype, "scale": np.float32(max(-low, high) / 32767)}
    scale = np.float32((max(high, 0) - min(low, 0)) / 255)
    return {
        "dtype": dtype,
        "scale": scale,
        "zero": np.iinfo(dtype).min - round(min(low, 0) / scale),
    }


def camel_case(name):
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def table(name, /, **fields):
    made = getattr(schema, f"{name}T")()
    for field, value in fields.items():
        assert hasattr(made, camel_case(field)), f"{name} has no {field}"
        setattr(made, camel_case(field), value)
    return made


class Graph:
    def __init__(self, model):
        self.model, self.number = model, len(model.root.subgraphs)
        self.root = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        model.root.subgraphs.append(self.root)
        self.feeds, self.expected = {}, {}
        self.prefix = "t"

    @property
    def random(self):
        return self.model.random

    def tensor(self, dtype, shape=(), scale=None, zero=0, axis=0, data=None, stored=None, **fields):
        """`stored` is the format's name for a type that NumPy lacks."""
        index = len(self.root.tensors)
        fields.setdefault("name", f"{self.prefix}:{index}")
        kind = getattr(schema.TensorType, stored or np.dtype(dtype).name.upper())
        made = table("Tensor", shape=list(shape), type=kind, **fields)
        if scale is not None:
            scales = np.atleast_1d(np.float32(scale))
            made.quantization = table(
                "QuantizationParameters",
                scale=scales,
                zero_point=np.full(len(scales), zero, np.int64),
                quantized_dimension=axis,
            )
        if data is not None:
            made.buffer = len(self.model.root.buffers)
            self.model.root.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        self.root.tensors.append(made)
        return Tensor(index, np.dtype(dtype), tuple(shape), scale, zero)

    def parameter(self, dtype, shape=(), **fields):
        tensor = self.tensor(dtype, shape, **fields)
        self.root.inputs.append(tensor.index)
        return tensor

    def given(self, value, **fields):
        """An input of the model, which will be fed `value`."""
        value = np.asarray(value, fields.pop("dtype", None))
        tensor = self.parameter(value.dtype, value.shape, **fields)
        self.feeds[self.name(tensor)] = value
        return tensor

    def input(self, shape, dtype="float32", low=-2.0, high=3.0, **fields):
        """An input that will be fed random values from `low` to `high`."""
        kind = {**spanning(dtype, low, high), **fields}
        values = self.random.uniform(low, high, shape)
        if kind.get("scale"):
            limits = np.iinfo(dtype)
            values = np.round(values / kind["scale"]) + kind.get("zero", 0)
            values = values.clip(limits.min, limits.max)
        return self.given(values > 0 if dtype == "bool" else values, **kind)

    def constant(self, value, dtype=None, **fields):
        value = np.asarray(value, dtype or getattr(value, "dtype", np.int32))
        return self.tensor(value.dtype, value.shape, data=value.tobytes(), **fields)

    def weights(self, shape, dtype="float32", axis=None, size=0.3):
        """Random, and with a scale for each position along `axis` if that is given."""
        if np.dtype(dtype).kind == "f":
            return self.constant(self.random.uniform(-size, size, shape), dtype)
        if dtype == "uint8":
            return self.constant(
                self.random.integers(0, 256, shape), dtype, scale=size / 128, zero=119
            )
        most = np.iinfo(dtype).max
        scale = size / most * self.random.uniform(0.5, 1.5, () if axis is None else shape[axis])
        values = self.random.integers(-most, most + 1, shape)
        return self.constant(values, dtype, scale=np.float32(scale), axis=axis or 0)

    def bias(self, count, x, weights, dtype=None):
        values = self.random.uniform(-1, 1, count)
        if x.scale is None:
            return self.constant(values, "float32")
        scale = np.float32(x.scale * weights.scale)
        dtype = dtype or ("int64" if x.dtype == np.int16 else "int32")
        return self.constant(np.round(values / scale), dtype, scale=scale)

    def op(self, name, inputs, results=None, options=None, custom=None, intermediates=(), **fields):
        """An input is a tensor, None, or integers. A result is a tensor's type, by default that of
        the first input; a list of them gives a list of tensors."""
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        results = inputs[0].type if results is None else results
        made = [self.tensor(**kind) for kind in (results if type(results) is list else [results])]
        operator = table(
            "Operator",
            opcode_index=self.model.code(name),
            inputs=[x.index if x else -1 for x in inputs],
            outputs=[y.index for y in made],
            intermediates=[x.index for x in intermediates],
            custom_options=custom and list(custom),
        )
        if number := getattr(schema.BuiltinOptions2, f"{options}Options", None):
            operator.builtinOptions2Type = number
            operator.builtinOptions2 = table(f"{options}Options", **fields)
        elif options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = table(f"{options}Options", **fields)
        self.root.operators.append(operator)
        return made if type(results) is list else made[0]

    def fed(self, shape, dtype="float32", low=-2.0, high=3.0):
        """An input of plain numbers, and the array that it will be fed."""
        value = self.random.uniform(low, high, shape).astype(dtype)
        return self.given(value), value

    def expect(self, value, name, inputs, *arguments, **fields):
        """As `op`, where LiteRT has no kernel: the result has the type and shape of `value`, and
        must equal it. A tuple of arrays stands for several results."""
        values = [np.asarray(v) for v in (value if type(value) is tuple else [value])]
        values = [v.astype({"d": "f", "D": "F"}.get(v.dtype.char, v.dtype)) for v in values]
        kinds = [{"dtype": v.dtype, "shape": v.shape} for v in values]
        results = self.op(name, inputs, kinds, *arguments, **fields)
        for result, v in zip(results, values, strict=True):
            self.expected[self.name(result)] = (
                np.stack([v.real, v.imag], -1) if v.dtype == "F" else v
            )
        return results if type(value) is tuple else results[0]

    def output(self, *tensors):
        self.root.outputs += [tensor.index for tensor in tensors]

    def name(self, tensor):
        return self.root.tensors[tensor.index].name


class Model:
    def __init__(self, seed=0):
        self.root = table(
            "Model", version=3, operator_codes=[], subgraphs=[], buffers=[table("Buffer")]
        )
        self.random = np.random.default_rng(seed)
        self.codes = {}
        self.main = Graph(self)

    def code(self, name):
        if name not in self.codes:
            number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
            made = table(
                "OperatorCode", builtin_code=number, deprecated_builtin_code=min(number, 127)
            )
            made.version = 2 if name in SECOND_VERSIONS else 1
            made.customCode = name if number == schema.BuiltinOperator.CUSTOM else None
            self.codes[name] = len(self.codes)
            self.root.operatorCodes.append(made)
        return self.codes[name]

    def operators_in_use(self):
        """The names of those that an output or a variable depends on, in any subgraph called."""
        names, found, waiting = list(self.codes), set(), [0]
        while waiting:
            graph = self.root.subgraphs[waiting.pop()]
            needed = set(graph.outputs)
            for op in reversed(graph.operators):
                if op.outputs and needed.isdisjoint(op.outputs):
                    continue
                needed.update(op.inputs)
                found.add(names[op.opcodeIndex])
                for options in filter(None, [op.builtinOptions, op.builtinOptions2]):
                    waiting += [v for k, v in vars(options).items() if k.endswith("SubgraphIndex")]
        return found

    def encode(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.encode())
        return path


class Reference:
    """LiteRT's reference kernels. Variables last from one call to the next."""

    def __init__(self, path, kernels=OpResolverType.BUILTIN_REF):
        self.interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=kernels)

    def __call__(self, feeds):
        inputs = self.interpreter.get_input_details()
        for detail in inputs:
            if (shape := feeds[detail["name"]].shape) != tuple(detail["shape"]):
                self.interpreter.resize_tensor_input(detail["index"], shape)
        self.interpreter.allocate_tensors()
        for detail in inputs:
            self.interpreter.set_tensor(detail["index"], feeds[detail["name"]])
        self.interpreter.invoke()
        outputs = self.interpreter.get_output_details()
        return {detail["name"]: self.interpreter.get_tensor(detail["index"]) for detail in outputs}


class Micro:
    """TFLite Micro. State lasts from one call to the next, and feeds are in the model's order."""

    def __init__(self, path):
        self.interpreter = micro.Interpreter.from_file(str(path), arena_size=1 << 20)
        graph = schema.Model.GetRootAs(path.read_bytes()).Subgraphs(0)
        self.names = [graph.Tensors(tensor).Name().decode() for tensor in graph.OutputsAsNumpy()]

    def __call__(self, feeds):
        for at, value in enumerate(feeds.values()):
            self.interpreter.set_input(value, at)
        self.interpreter.invoke()
        return {name: self.interpreter.get_output(at).copy() for at, name in enumerate(self.names)}


def micro_outputs(path, feeds):
    return Micro(path)(feeds)


def next_state(outputs):
    states = {name: value for name, value in outputs.items() if name.startswith("state_out/")}
    return {name.replace("state_out/", "state_in/"): value for name, value in states.items()}


def difference(ours, theirs, steps=0):
    """What is wrong with an output, or None. Integers may be `steps` apart."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
    if theirs.dtype.kind != "f" and steps == 0:  # Not every 64-bit integer is a float.
        wrong = np.count_nonzero(ours != theirs)
        return f"{wrong} of {ours.size} differ" if wrong else None
    errors = np.abs(ours.astype(float) - theirs.astype(float))
    allowed = 1e-5 + 1e-4 * np.abs(theirs) if theirs.dtype.kind == "f" else steps
    wrong = np.count_nonzero(~(errors <= allowed))
    return f"{wrong} of {ours.size} differ, by up to {errors.max()}" if wrong else None


def assert_same(ours, theirs, steps=0):
    """`steps` is one number, or one for each output by name."""
    each = steps if isinstance(steps, dict) else dict.fromkeys(theirs, steps)
    problems = {name: difference(ours[name], value, each[name]) for name, value in theirs.items()}
    report = "".join(f"\n{name}: {problem}" for name, problem in problems.items() if problem)
    assert theirs and not report, report
