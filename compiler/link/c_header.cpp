#include "compiler/link/c_header.h"

#include "base/error.h"
#include "compiler/link/library.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <wherry/abi.h>

namespace wherry {
namespace {

constexpr const char* kHeader =
    R"(/* A model compiled by Wherry. It needs no runtime, no heap and no C library.
 *
 *   static _Alignas({NAME}_ARENA_ALIGN) uint8_t arena[{NAME}_ARENA_BYTES];
 *   int status = {name}_run(arena, ...);
 */
#ifndef {NAME}_WHERRY_H
#define {NAME}_WHERRY_H

#include <stdint.h>

#define {NAME}_TARGET {target}
#define {NAME}_ARENA_BYTES {arena}
#define {NAME}_ARENA_ALIGN {align}
#define {NAME}_STACK_BYTES {stack} /* the most that one call uses, interrupts aside */
#define {NAME}_CODE_BYTES {code} /* in .text.{name} and .rodata.{name}.constants */
#define {NAME}_WEIGHT_BYTES {weights} /* in .rodata.{name}.weights */
#define {NAME}_INPUT_COUNT {inputs}
#define {NAME}_OUTPUT_COUNT {outputs}
{tensors}
#define {NAME}_OK {ok}
#define {NAME}_BAD_VALUE {badValue} /* an input's value, such as an index, is out of range */
#define {NAME}_BAD_ARENA ({badArena}) /* the arena is not aligned */

#ifdef __cplusplus
extern "C" {{
#endif

/* Tensors are dense and row-major, and an output overlaps nothing else. The arena is scratch space:
 * between calls it is free for other uses, and calls with different arenas may run at once. */
int {name}_run(void* arena{parameters});

#ifdef __cplusplus
}}
#endif

#endif
)";

/// Octal escapes take three digits at most, so a digit after one stays a digit. A question mark
/// could start a trigraph.
std::string stringLiteral(std::string_view text) {
  std::string literal = "\"";
  for (unsigned char c : text)
    if (c == '"' || c == '\\' || c == '?')
      literal += {'\\', static_cast<char>(c)};
    else if (llvm::isPrint(c))
      literal += static_cast<char>(c);
    else
      literal += format("\\{:03o}", c);
  return literal + '"';
}

/// C has no portable 16-bit float, so those travel as their bits.
std::string cType(DType type) {
  if (type == DType::F32 || type == DType::F64)
    return type == DType::F32 ? "float" : "double";
  return format("{}int{}_t", isSignedInteger(type) ? "" : "u", 8 * byteWidth(type));
}

/// An initialiser for an array of bytes. C fills in the zeros at its end.
std::string byteList(const Tensor& tensor) {
  const auto* bytes = tensor.data<uint8_t>();
  size_t count = tensor.bytes().size();
  while (count > 0 && bytes[count - 1] == 0)
    --count;
  std::string text = count == 0 ? "0" : "";
  for (size_t at = 0; at < count; ++at)
    text += format("{}{}", at == 0 ? "" : at % 20 == 0 ? ", \\\n  " : ", ", bytes[at]);
  return "{" + text + "}";
}

std::string tensorConstants(const std::string& start, const TensorInfo& tensor) {
  Dims dims = evaluate(tensor.shape);
  int64_t count = product(tensor.shape).constant();
  const std::pair<const char*, std::string> constants[] = {
      {"NAME", stringLiteral(tensor.name)},
      {"DTYPE", stringLiteral(nameOf(tensor.type))},
      {"RANK", std::to_string(dims.size())},
      // C has no empty initialiser.
      {"SHAPE", format("{{{}}}", fmt::join(dims.empty() ? Dims{1} : dims, ", "))},
      {"ELEMENTS", std::to_string(count)},
      {"BYTES", std::to_string(count * byteWidth(tensor.type))}};
  std::string text = "\n";
  for (const auto& [suffix, value] : constants)
    text += format("#define {}_{} {}\n", start, suffix, value);
  if (tensor.quantization)
    text += format("#define {0}_SCALE {1:.8e}f /* q stands for (q - zero point) * scale */\n"
                   "#define {0}_ZERO_POINT ({2})\n",
                   start, tensor.quantization->scale, tensor.quantization->zeroPoint);
  if (tensor.initial)
    text += format("#define {}_INITIAL {} /* the bytes of this state before the first run */\n",
                   start, byteList(*tensor.initial));
  return text;
}

} // namespace

std::string symbolPrefix(const CompileOptions& options, const Path& output) {
  std::string given = options.name.empty() ? output.stem().string() : options.name, prefix = given;
  for (char& c : prefix)
    if (!llvm::isAlnum(c))
      c = '_';
  if (prefix.empty() || !llvm::isAlpha(prefix[0]))
    prefix.insert(0, "model_");
  if (!options.name.empty() && prefix != given)
    throw Error(format("--name {} cannot start a C identifier", quote(given)),
                format("use a letter and then letters, digits and underscores, as in {}", prefix));
  return prefix;
}

std::string cHeader(const ModuleInfo& info, const std::string& prefix, int64_t alignment) {
  std::string upper = llvm::StringRef(prefix).upper(), tensors, parameters;
  for (auto [at, input] : llvm::enumerate(info.inputs)) {
    tensors += tensorConstants(format("{}_INPUT{}", upper, at), input);
    parameters += format(",\n    const {}* input{}", cType(input.type), at);
  }
  for (auto [at, output] : llvm::enumerate(info.outputs)) {
    tensors += tensorConstants(format("{}_OUTPUT{}", upper, at), output);
    parameters += format(",\n    {}* output{}", cType(output.type), at);
  }
  using fmt::arg;
  return format(
      kHeader, arg("name", prefix), arg("NAME", upper), arg("target", stringLiteral(info.target)),
      // C has no empty array.
      arg("arena", std::max<int64_t>(*info.arenaBytes, 1)), arg("align", alignment),
      arg("stack", info.stackBytes), arg("code", info.codeBytes), arg("weights", info.weightBytes),
      arg("inputs", info.inputs.size()), arg("outputs", info.outputs.size()),
      arg("tensors", tensors), arg("ok", +WHERRY_CALL_OK), arg("badValue", +WHERRY_CALL_BAD_VALUE),
      arg("badArena", kMisalignedArena), arg("parameters", parameters));
}

} // namespace wherry
