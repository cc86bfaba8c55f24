// The graph's primitives. Importers express every operator in these, and the reference evaluator
// and the schedules implement these and nothing else.
//
// Shapes are logical: images are NCHW whatever order they have in memory. A tensor type with a
// symbolic size carries its whole shape as a #graph.sizes encoding. Two sizes that must agree may
// be different expressions, provided that a graph.require has tied them together.
//
// A size that depends on data is a late symbol. One operation defines it (measure, if or loop), and
// only what runs after that may mention it.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::wherry::graph";
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    WeightTable weights;
    int64_t lateSymbols = 0; ///< How many have been made.
  }];
}

def Sizes : AttrDef<Graph_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let parameters = (ins AttrParameter<"::wherry::Shape", "", "const ::wherry::Shape&">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::wherry::Shape";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::wherry::graph::SizesAttr::get($_builder.getContext(), $0)";
}

def Storage : I32Enum<"Storage", "where a tensor lives", [
  I32EnumCase<"Input", 0, "input">, I32EnumCase<"Output", 1, "output">,
  I32EnumCase<"Weight", 2, "weight">, I32EnumCase<"Arena", 3, "arena">
]> { let cppNamespace = "::wherry::graph"; }

def Place : AttrDef<Graph_Dialect, "Place"> {
  let mnemonic = "place";
  let summary = "a buffer, and the offset and strides of a tensor in it, in elements";
  let parameters = (ins EnumParameter<Storage>:$storage, "int64_t":$buffer, "SizesAttr":$offset,
                        "SizesAttr":$strides);
  let assemblyFormat = "`<` $storage $buffer `at` $offset `strides` $strides `>`";
}

defvar functions = [
  "Add", "Sub", "Mul", "Div", "Rem", "Pow", "Max", "Min", "Neg", "Abs", "Sqrt", "Exp", "Log", "Tanh",
  "Erf", "Sigmoid", "Floor", "Ceil", "Round", "Equal", "Less", "LessEqual", "And", "Or", "Xor", "Not",
  "Select", "Cast", "Bitcast", "Sin", "Cos", "Atan", "ShiftLeft", "ShiftRight",
  "Rescale", "RescaleTwice", "MulHigh", "Lookup", "Quantize", "Dequantize"
];
def Fn : I32EnumAttr<"Fn", "an element-wise function",
    !foreach(i, !range(functions), I32EnumAttrCase<functions[i], i, !tolower(functions[i])>)> {
  let cppNamespace = "::wherry::graph";
}

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

class Primitive<string mnemonic, dag operands, string head = ""> : Graph_Op<mnemonic, [Pure]> {
  let arguments = operands;
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = head # " `(` operands `)` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

// ---- Sources

def ConstantOp : Graph_Op<"constant", [Pure]> {
  let summary = "an entry of the dialect's weight table";
  let arguments = (ins I64Attr:$weight);
  let results = (outs AnyStaticShapeTensor:$result);
  let hasCustomAssemblyFormat = 1;
}

def SizesOp : Primitive<"sizes", (ins Sizes:$values), "$values"> {
  let summary = "a small integer tensor whose elements are symbolic sizes";
}

def IotaOp : Primitive<"iota", (ins)> {
  let summary = "the int64 vector 0, 1, 2, ...";
}

// ---- Views, which move no data

def ReshapeOp : Primitive<"reshape", (ins AnyRankedTensor:$input)>;

def TransposeOp : Primitive<"transpose", (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$order), "$order"> {
  let summary = "axis i of the result is axis order[i] of the input";
}

def SliceOp : Primitive<"slice", (ins AnyRankedTensor:$input, Sizes:$starts, DenseI64ArrayAttr:$steps),
                        "$starts `by` $steps"> {
  let summary = "element i of each axis is the input's starts + i * steps";
}

def BroadcastOp : Primitive<"broadcast", (ins AnyRankedTensor:$input)> {
  let summary = "repeats the axes of size 1";
}

// ---- Data movement

def ConcatOp : Primitive<"concat", (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis), "`axis` $axis">;

def PadOp : Primitive<"pad", (ins AnyRankedTensor:$input, AnyRankedTensor:$fill, Sizes:$before), "$before"> {
  let summary = "the input, `before` elements into each axis of a tensor full of the scalar `fill`";
}

def GatherOp : Primitive<"gather", (ins AnyRankedTensor:$input, AnyRankedTensor:$indices, I64Attr:$axis),
                         "`axis` $axis"> {
  let summary = "result[i, j, k] = input[i, indices[i, j, k], k]";
  let description = [{
    Both operands broadcast on the other axes. A negative index counts from the end, and one that is
    out of range is a run-time error.
  }];
}

def ScatterOp : Primitive<"scatter", (ins AnyRankedTensor:$input, AnyRankedTensor:$indices,
                                          AnyRankedTensor:$updates, I64Attr:$axis, OptionalAttr<Fn>:$fn),
                          "`axis` $axis"> {
  let summary = "the input, with result[i, indices[i, j, k], k] = updates[i, j, k] for each j in turn";
  let description = [{
    With `fn`, an update is folded into the element and does not replace it. Indices and updates
    have one size along the axis, and broadcast on the others. Indices are read as gather reads them.
  }];
}

def TopOp : Primitive<"top", (ins AnyRankedTensor:$input, I64Attr:$axis, BoolAttr:$largest), "`axis` $axis"> {
  let summary = "the int64 positions of the largest or least elements along an axis, best first";
  let description = [{
    The result's shape says how many. Equal elements keep their order, and NaN counts as largest.
  }];
}

// ---- Arithmetic

def MapOp : Primitive<"map", (ins Fn:$fn, Variadic<AnyRankedTensor>:$inputs,
                                  OptionalAttr<DenseI8ArrayAttr>:$table), "$fn"> {
  let summary = "an element-wise function of operands of one rank, whose axes of size 1 broadcast";
  let description = [{
    Max and min keep NaN. Integer division truncates, and gives 0 where it is undefined. Rem has the
    dividend's sign. Round goes to even. Cast converts as Tensor::converted does. A shift by a negative
    amount, or by the width or more, shifts everything out.

    Three functions take int32 (x, m, shift), with m at least 0 and shift from 1 to 62, and give the
    low 32 bits of x * m / 2^shift. MulHigh rounds down, and Rescale to nearest with ties going up.
    RescaleTwice is TFLite's rule: it rounds as Rescale at bit 31, and then at `shift` with ties
    going away from zero.

    Lookup gives the byte of `table` that the bits of an 8-bit operand number. Quantize and
    Dequantize take (x, scale, zero) and mean what ONNX's operators do. They last only until
    the stage expand-conversions.
  }];
}

def ReduceOp : Primitive<"reduce", (ins Fn:$fn, AnyRankedTensor:$input, DenseI64ArrayAttr:$axes), "$fn $axes"> {
  let summary = "folds `axes` with add, mul, max or min, and leaves them with size 1";
}

def AccumulateOp : Primitive<"accumulate", (ins Fn:$fn, AnyRankedTensor:$input, I64Attr:$axis),
                             "$fn `axis` $axis"> {
  let summary = "each element is the fold of those up to it along an axis, itself included";
}

def SoftmaxOp : Primitive<"softmax", (ins AnyRankedTensor:$input, I64Attr:$axis), "`axis` $axis">;

def NormalizeOp : Primitive<"normalize", (ins AnyRankedTensor:$input, I64Attr:$axis, F64Attr:$epsilon),
                            "`axis` $axis"> {
  let summary = "(x - mean) / sqrt(variance + epsilon) along an axis";
}

// The sums below (matmul, conv, conv_transpose, and reduce and pool with add) may take 8- or 16-bit
// integers and give int32.

def MatMulOp : Primitive<"matmul", (ins AnyRankedTensor:$left, AnyRankedTensor:$right)> {
  let summary = "[..., M, K] by [..., K, N], whose leading axes broadcast";
}

// The constants of a matrix [N, K] that is quantised in blocks; block_matrix.h says what they mean.
defvar blockMatrix = (ins AnyStaticShapeTensor:$codes, AnyStaticShapeTensor:$scales,
    AnyStaticShapeTensor:$zeros, AnyStaticShapeTensor:$mins, AnyStaticShapeTensor:$superScales,
    AnyStaticShapeTensor:$superMins, I64Attr:$block, I64Attr:$superBlock);

def ScaledMatMulOp : Primitive<"scaled_matmul",
    !con((ins AnyRankedTensor:$left), blockMatrix, (ins UnitAttr:$roundsLeft)), "`blocks` `of` $block"> {
  let summary = "floats [..., M, K] by the transpose of a block matrix";
  let description = [{
    With `roundsLeft`, a target may put the left operand through quantize_blocks first, and the
    operand is then that operation's bytes.
  }];
}

def ScaledRowsOp : Primitive<"scaled_rows", !con((ins AnyRankedTensor:$indices), blockMatrix),
                             "`blocks` `of` $block"> {
  let summary = "float32 [..., K], the rows of a block matrix that indices [..., 1] number";
  let description = "Indices are read as gather reads them.";
}

def QuantizeBlocksOp : Primitive<"quantize_blocks", (ins AnyRankedTensor:$input)> {
  let summary = "each row of floats as int8 in blocks, with each block's scale and sums";
  let description = [{
    A row of the result is RoundedBlocks (block_matrix.h), the last filled up with zeros. Only the
    stage quantize-blocks makes this, after all that the reference evaluates.
  }];
}

def AttentionOp : Primitive<"attention", (ins AnyRankedTensor:$queries, AnyRankedTensor:$keys,
    AnyRankedTensor:$values, AnyRankedTensor:$first, AnyRankedTensor:$end, AnyRankedTensor:$bias,
    AnyRankedTensor:$sinks, F64Attr:$scale, F64Attr:$cap)> {
  let summary = "for each query, the values weighted by the softmax of its scores against the keys";
  let description = [{
    Queries are float32 [B, H, M, D], and so is the result, [B, H, M, E]. Keys [B, G, N, D] and values
    [B, G, N, E] are floats of up to 32 bits, and each of their heads serves H / G adjacent heads.
    A score is s = scale * (q . k), or cap * tanh(s / cap) if cap is positive, plus the float32 bias,
    which broadcasts to [B, H, M, N]. A query sees the keys from `first` to before `end`, which are
    int32 and may lie outside the keys. Its float32 sink is one more score, whose value is 0. These
    three broadcast to [B, H, M, 1]. A query whose scores are all -inf gives zeros.
  }];
  let hasVerifier = 0;
}

// A window's tap t for output o reads the input at o * strides + t * dilations - before. Taps
// outside the input count for nothing, or in a convolution read `fill`. The result's shape says
// how many outputs there are.
defvar window = (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, Sizes:$before);
defvar convolution = !con((ins AnyRankedTensor:$input, AnyRankedTensor:$filter), window,
                          (ins I64Attr:$groups, DefaultValuedAttr<SI64Attr, "0">:$fill));

def ConvOp : Primitive<"conv", convolution> {
  let summary = "[N, C, ...] with a filter [M, C / groups, ...]";
}

def ConvTransposeOp : Primitive<"conv_transpose", convolution> {
  let summary = "[N, C, ...] with a filter [C, M / groups, ...]; the window runs over the result";
}

def PoolOp : Primitive<"pool", !con((ins Fn:$fn, AnyRankedTensor:$input, DenseI64ArrayAttr:$taps), window),
                       "$fn $taps"> {
  let summary = "folds each window with add or max";
}

def CustomOp : Primitive<"custom", (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$function, StrAttr:$settings,
    DenseI64ArrayAttr:$types, DenseI64ArrayAttr:$ranks, Sizes:$sizes), "$function"> {
  let summary = "calls one of wherry_call::functions";
  let description = [{
    The result is a vector of all the function's outputs, one after another. Their types have one
    width, and `sizes` are their shapes.
  }];
}

// ---- Structure

def RequireOp : Graph_Op<"require"> {
  let summary = "refuses inputs whose sizes make any of `values` negative";
  let arguments = (ins Sizes:$values, StrAttr:$message);
  let assemblyFormat = "$values $message attr-dict";
}

def MeasureOp : Graph_Op<"measure"> {
  let summary = "gives a late symbol the value of each element, clamped to the symbol's range";
  let arguments = (ins AnyStaticShapeTensor:$input, Sizes:$defines);
  let assemblyFormat = "$input `as` $defines attr-dict `:` type($input)";
}

// Where a size of a result is a symbol that the operation defines, it takes its value from the
// tensor that is passed for that result.

def IfOp : Graph_Op<"if", [SingleBlock, NoRegionArguments]> {
  let arguments = (ins AnyStaticShapeTensor:$condition, Sizes:$defines);
  let results = (outs Variadic<AnyRankedTensor>:$values);
  let regions = (region SizedRegion<1>:$whenTrue, SizedRegion<1>:$whenFalse);
  let assemblyFormat = [{
    $condition `defines` $defines $whenTrue `else` $whenFalse attr-dict `:` functional-type(operands, results)
  }];
}

def LoopOp : Graph_Op<"loop", [SingleBlock]> {
  let summary = "runs its body `trips` times or, if `conditional`, until the first carried value is false";
  let description = [{
    The body takes the carried values, and passes on their next values and then a slice of each
    stack. The results are the last carried values and then the stacks, whose first axis is the
    round. The first symbol that it defines counts the rounds that have ended.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$initial, Sizes:$trips, Sizes:$defines, UnitAttr:$conditional);
  let results = (outs Variadic<AnyRankedTensor>:$values);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $trips `(` $initial `)` `defines` $defines $region attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    ::wherry::Size getRound() { return getDefines()[0]; }
  }];
}

def PassOp : Graph_Op<"pass", [Pure, Terminator, ParentOneOf<["IfOp", "LoopOp"]>]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "($values^ `:` type($values))? attr-dict";
}

def LayerOp : Graph_Op<"layer", [Pure, SingleBlock, NoRegionArguments]> {
  let summary = "what one kernel computes: at most one primitive that is not a map, then maps";
  let description = "A merged layer holds several such parts in order; see compiler/memory/merge.h.";
  let results = (outs AnyRankedTensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region `:` type($result)";
  let extraClassDeclaration = [{
    /// The primitive that decides the schedule, or null if there are only maps.
    ::mlir::Operation* getAnchor();
    /// The values from outside that it reads, each once.
    ::llvm::SmallVector<::mlir::Value> getInputs();
  }];
}

def YieldOp : Graph_Op<"yield", [Pure, Terminator, HasParent<"LayerOp">]> {
  let arguments = (ins AnyRankedTensor:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}
