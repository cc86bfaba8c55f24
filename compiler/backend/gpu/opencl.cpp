// OpenCL C, one statement an instruction. The language contracts only within a statement, so floats
// round just where the instructions say. A truth value is an int that is 0 or -1, as the language's
// own are in vectors. No text of the user's is ever written.
#include "base/error.h"
#include "compiler/backend/gpu/shader.h"

#include <fmt/format.h>
#include <wherry/abi.h>

#include <set>

namespace wherry::gpu {
namespace {

std::string withLanes(const std::string& scalar, int lanes) {
  return lanes == 1 ? scalar : format("{}{}", scalar, lanes);
}

std::string nameOf(Type type) {
  const char* names[] = {"void", "int", "uint", "ulong", "float", "half"};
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
  case Op::FloatResize:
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
  case Op::Dot: return "as_uint(dotBytes({a}, {b}))";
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
    for (int binding : std::set(shader_.bindingOf.begin(), shader_.bindingOf.end()))
      if (texelBytesOf(binding))
        arguments.push_back(format("__read_only image1d_buffer_t b{}", binding));
    std::string text = format("({}) {{\n", fmt::join(arguments, ", "));
    for (auto [number, array] : llvm::enumerate(shader_.shared))
      text += format("__local {} s{}[{}];\n", nameOf(array.type), number, array.count);
    for (auto [id, instruction] : llvm::enumerate(shader_.code)) {
      if (instruction.op == Op::Loop && !shader_.unrolls)
        text += "#pragma unroll 1\n";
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

  /// What a load or a store moves.
  struct Access {
    Type type;
    int binding;
    /// The type in memory, and the address of the first.
    std::string element, pointer;
    /// Empty for a load.
    std::string stored;

    bool widensHalves() const { return element == "half" && type.scalar == Scalar::F32; }
    bool isNarrow() const { return element == "uchar" || element == "ushort"; }
  };

  Access locate(const Instruction& instruction) const {
    bool stores = instruction.op != Op::Load;
    Type type = stores ? shader_.code[instruction.operands[1]].type : instruction.type;
    std::string element = instruction.width > 2        ? nameOf({type.scalar})
                          : type.scalar != Scalar::U32 ? "half"
                          : instruction.width == 1     ? "uchar"
                                                       : "ushort";
    int binding = shader_.bindingOf[instruction.literal];
    return {type, binding, element,
            format("(__global {}{}*)(b{} + p{}) + {}", stores ? "" : "const ", element, binding,
                   Shader::kFirstOffset + instruction.literal, value(instruction.operands[0])),
            stores ? value(instruction.operands[1]) : ""};
  }

  /// The four lanes from `first` on, whose address is a multiple of their size.
  std::string loadFour(const Instruction& instruction, const Access& access, int first) const {
    if (int bytes = texelBytesOf(access.binding)) {
      std::string texel = format("(b{}, (int)(p{} / {}u + {} / 4u) + {})", access.binding,
                                 Shader::kFirstOffset + instruction.literal, bytes,
                                 value(instruction.operands[0]), first / 4);
      if (access.element == "half")
        return (access.widensHalves() ? "read_imagef" : "read_imageh") + texel;
      return format("as_{}4(read_imageui{})", access.element, texel);
    }
    if (access.widensHalves())
      return format("vloada_half4({}, {})", first / 4, access.pointer);
    return format("((__global const {}4*)({}))[{}]", access.element, access.pointer, first / 4);
  }

  /// vloadN and vstoreN promise only an element's alignment, for which clang moves scalars on some
  /// GPUs. A CPU does not mind, and is best given its whole register at once.
  bool movesFours(const Instruction& instruction, const Access& access) const {
    return texelBytesOf(access.binding) ||
           (access.type.lanes % 4 == 0 && !shader_.gpu.software &&
            !llvm::is_contained(shader_.unaligned, instruction.literal));
  }

  std::string load(const Instruction& instruction) const {
    Access access = locate(instruction);
    int lanes = access.type.lanes;
    if (lanes == 1)
      return format("*({})", access.pointer);
    std::string loaded =
        format("vload{}{}(0, {})", access.widensHalves() ? "_half" : "", lanes, access.pointer);
    if (movesFours(instruction, access)) {
      std::vector<std::string> fours;
      for (int first = 0; first < lanes; first += 4)
        fours.push_back(loadFour(instruction, access, first));
      std::string whole =
          access.isNarrow() ? withLanes(access.element, lanes) : nameOf(access.type);
      loaded = lanes == 4 ? fours[0] : format("({})({})", whole, fmt::join(fours, ", "));
    }
    return access.isNarrow() ? format("convert_uint{}({})", lanes, loaded) : loaded;
  }

  std::string store(const Instruction& instruction) const {
    Access access = locate(instruction);
    int lanes = access.type.lanes;
    if (instruction.op == Op::StoreMax)
      return format("atomic_max({}, {});", access.pointer, access.stored);
    if (lanes == 1)
      return format("*({}) = {};", access.pointer, access.stored);
    if (access.isNarrow())
      access.stored = format("convert_{}{}({})", access.element, lanes, access.stored);
    if (!movesFours(instruction, access))
      return format("vstore{}({}, 0, {});", lanes, access.stored, access.pointer);
    std::vector<std::string> fours;
    for (int first = 0; first < lanes; first += 4)
      fours.push_back(format("((__global {}4*)({}))[{}] = {}.s{};", access.element, access.pointer,
                             first / 4, access.stored,
                             std::string_view("0123456789abcdef").substr(first, 4)));
    return format("{}", fmt::join(fours, "\n"));
  }

  std::string expression(const Instruction& instruction) const {
    auto operands = llvm::map_to_vector(instruction.operands, [&](int id) { return value(id); });
    if (instruction.op == Op::Load)
      return load(instruction);
    if (instruction.op == Op::Store || instruction.op == Op::StoreMax)
      return store(instruction);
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

std::string openClPreamble(uint32_t features) {
  // A driver may list the Khronos extension, and yet hide its functions from OpenCL C 1.2.
  constexpr const char* kDot = R"(#if defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define dotBytes(a, b) dot_4x8packed_ss_int(a, b)
#elif defined(cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define dotBytes(a, b) arm_dot(as_char4(a), as_char4(b))
#else
int dotBytes(uint a, uint b) {
  int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return products.x + products.y + products.z + products.w;
}
#endif
)";
  return format("{}{}",
                features & WHERRY_GPU_FLOAT16 ? "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
                                              : "",
                features & WHERRY_GPU_DOT ? kDot : "");
}

} // namespace wherry::gpu
