// OpenCL C, one statement an instruction. The language contracts only within a statement, so floats
// round just where the instructions say. A truth value is an int that is 0 or -1, as the language's
// own are in vectors. No text of the user's is ever written.
#include "base/error.h"
#include "compiler/backend/gpu/shader.h"

#include <fmt/format.h>

namespace wherry::gpu {
namespace {

std::string withLanes(const char* scalar, int lanes) {
  return lanes == 1 ? scalar : format("{}{}", scalar, lanes);
}

std::string nameOf(Type type) {
  const char* names[] = {"void", "int", "uint", "ulong", "float"};
  return withLanes(names[static_cast<int>(type.scalar)], type.lanes);
}

std::string signedNameOf(Type type) {
  return withLanes(type.scalar == Scalar::U64 ? "long" : "int", type.lanes);
}

/// {a}, {b} and {c} are the operands, {t} the result's type, and {s} the signed type of the integer
/// that is converted or compared. {m} makes a mask of a scalar comparison's 1.
const char* patternOf(Op op) {
  switch (op) {
  case Op::Set: return "{a} = {b};";
  case Op::Loop: return "for (;;) {{";
  case Op::BreakUnless: return "if (!{a}) break;";
  case Op::If: return "if ({a}) {{";
  case Op::Else: return "}} else {{";
  case Op::EndLoop:
  case Op::EndIf: return "}}";
  case Op::Barrier: return "barrier(CLK_LOCAL_MEM_FENCE);";
  case Op::StoreShared: return "s{n}[{a}] = {b};";
  case Op::LoadShared: return "s{n}[{a}]";
  case Op::Get: return "{a}";
  case Op::Parameter: return "p{n}";
  case Op::GroupId: return "(uint)get_group_id(0)";
  case Op::LocalId: return "(uint)get_local_id(0)";
  case Op::Extract: return "{a}.s{n:x}";
  case Op::Select: return "{a} ? {b} : {c}";
  case Op::Bitcast: return "as_{t}({a})";
  case Op::Resize:
  case Op::UnsignedToFloat:
  case Op::FloatToUnsigned: return "convert_{t}({a})";
  case Op::SignedToFloat: return "convert_{t}(as_{s}({a}))";
  case Op::FloatToSigned: return "as_{t}(convert_{s}({a}))";
  case Op::Add:
  case Op::FloatAdd: return "{a} + {b}";
  case Op::Sub:
  case Op::FloatSub: return "{a} - {b}";
  case Op::Mul:
  case Op::FloatMul: return "{a} * {b}";
  case Op::MulHigh: return "as_{t}(mul_hi(as_{s}({a}), as_{s}({b})))";
  case Op::Div:
  case Op::FloatDiv: return "{a} / {b}";
  case Op::SignedDiv: return "as_{t}(as_{s}({a}) / as_{s}({b}))";
  case Op::Rem: return "{a} % {b}";
  case Op::And: return "{a} & {b}";
  case Op::Or: return "{a} | {b}";
  case Op::Xor: return "{a} ^ {b}";
  case Op::ShiftLeft: return "{a} << {b}";
  case Op::ShiftRight: return "{a} >> {b}";
  case Op::SignedShiftRight: return "as_{t}(as_{s}({a}) >> as_{s}({b}))";
  case Op::Equal: return "{m}({a} == {b})";
  case Op::Less: return "{m}({a} < {b})";
  case Op::SignedLess: return "{m}(as_{s}({a}) < as_{s}({b}))";
  // Not fma(), which a GPU that lacks the instruction must emulate.
  case Op::MultiplyAdd: return "{a} * {b} + {c}";
  case Op::Negate: return "-{a}";
  case Op::Abs: return "fabs({a})";
  case Op::Sqrt: return "sqrt({a})";
  case Op::Floor: return "floor({a})";
  case Op::Ceil: return "ceil({a})";
  case Op::RoundEven: return "rint({a})";
  default: return nullptr;
  }
}

class Printer {
public:
  explicit Printer(const Shader& shader) : shader_(shader) {}

  std::string print() {
    std::vector<std::string> arguments;
    arguments.reserve(shader_.bindingCount + shader_.parameterCount());
    for (int binding = 0; binding < shader_.bindingCount; ++binding)
      arguments.push_back(
          format("__global {}uchar* b{}", shader_.writes(binding) ? "" : "const ", binding));
    for (int parameter = 0; parameter < shader_.parameterCount(); ++parameter)
      arguments.push_back(format("uint p{}", parameter));
    std::string text = format("({}) {{\n", fmt::join(arguments, ", "));
    for (auto [number, array] : llvm::enumerate(shader_.shared))
      text += format("__local {} s{}[{}];\n", nameOf(array.type), number, array.count);
    for (auto [id, instruction] : llvm::enumerate(shader_.code)) {
      if (hasEffect(instruction.op))
        text += expression(instruction) + "\n";
      else if (instruction.op == Op::Variable)
        text += format("{} v{};\n", nameOf(instruction.type), id);
      else if (instruction.op != Op::Constant)
        text += format("{} v{} = {};\n", nameOf(instruction.type), id, expression(instruction));
    }
    return text + "}\n";
  }

private:
  std::string value(int id) const {
    const Instruction& made = shader_.code[id];
    if (made.op != Op::Constant)
      return format("v{}", id);
    switch (made.type.scalar) {
    case Scalar::Bool: return made.literal ? "(-1)" : "0";
    case Scalar::F32: return format("as_float({:#x}u)", made.literal);
    default: return format("{}{}", made.literal, made.type.scalar == Scalar::U64 ? "ul" : "u");
    }
  }

  std::string access(const Instruction& instruction) const {
    bool stores = instruction.op == Op::Store;
    Type type = stores ? shader_.code[instruction.operands[1]].type : instruction.type;
    bool half = type.scalar == Scalar::F32 && instruction.width == 2;
    std::string element = half                     ? "half"
                          : instruction.width == 1 ? "uchar"
                          : instruction.width == 2 ? "ushort"
                                                   : nameOf({type.scalar});
    std::string pointer =
        format("(__global {}{}*)(b{} + p{}) + {}", stores ? "" : "const ", element,
               shader_.bindingOf[instruction.literal], Shader::kFirstOffset + instruction.literal,
               value(instruction.operands[0]));
    std::string stored = stores ? value(instruction.operands[1]) : "";
    if (type.lanes == 1)
      return stores ? format("*({}) = {};", pointer, stored) : format("*({})", pointer);
    std::string suffix = withLanes(half ? "_half" : "", type.lanes);
    if (instruction.width < 4 && !half)
      return stores ? format("vstore{0}(convert_{1}{0}({2}), 0, {3});", suffix, element, stored,
                             pointer)
                    : format("convert_uint{0}(vload{0}(0, {1}))", suffix, pointer);
    return stores ? format("vstore{}({}, 0, {});", suffix, stored, pointer)
                  : format("vload{}(0, {})", suffix, pointer);
  }

  std::string expression(const Instruction& instruction) const {
    auto operands = llvm::map_to_vector(instruction.operands, [&](int id) { return value(id); });
    if (instruction.op == Op::Load || instruction.op == Op::Store)
      return access(instruction);
    if (instruction.op == Op::Size)
      return format("p{}", shader_.firstSize() + instruction.literal);
    if (instruction.op == Op::Compose)
      return format("({})({})", nameOf(instruction.type),
                    llvm::all_equal(operands) ? operands[0]
                                              : format("{}", fmt::join(operands, ", ")));
    Type first = operands.empty() ? Type() : shader_.code[instruction.operands[0]].type;
    operands.resize(3);
    return fmt::format(
        fmt::runtime(patternOf(instruction.op)), fmt::arg("a", operands[0]),
        fmt::arg("b", operands[1]), fmt::arg("c", operands[2]), fmt::arg("n", instruction.literal),
        fmt::arg("t", nameOf(instruction.type)),
        fmt::arg("s", signedNameOf(first.scalar == Scalar::F32 ? instruction.type : first)),
        fmt::arg("m", instruction.type.lanes == 1 ? "-" : ""));
  }

  const Shader& shader_;
};

} // namespace

std::string emitOpenCl(const Shader& shader) { return Printer(shader).print(); }

} // namespace wherry::gpu
