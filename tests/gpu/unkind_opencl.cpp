// Wherry's OpenCL C has one operation a statement, so a line at a time will do.
#include "tests/gpu/unkind.h"

#include <map>
#include <regex>
#include <sstream>
#include <stdexcept>

namespace {

constexpr const char* kPrelude = R"(
#pragma OPENCL FP_CONTRACT OFF
#define ANY static __attribute__((overloadable))
#define UNKIND(F, U) \
  ANY F flushBelow(F x, uint least) { \
    return (as_##U(x) & 0x7f800000u) < least ? as_##F(as_##U(x) & 0x80000000u) : x; } \
  ANY F flush(F x) { return flushBelow(x, 0x00800000u); } \
  ANY F multiply(F a, F b) { return flush(flush(a) * flush(b)); } \
  ANY F reciprocal(F x) { return flush(1.0f / flush(x)); } \
  ANY F divide(F a, F b) { return multiply(a, reciprocal(b)); } \
  ANY F add(F a, F b) { \
    a = flush(a); b = flush(b); \
    F sum = a + b, ofB = sum - a, error = (a - (sum - ofB)) + (b - ofB); \
    F outward = as_##F(as_##U(error) ^ (as_##U(sum) & 0x80000000u)); \
    return flush(outward < 0.0f ? as_##F(as_##U(sum) - 1u) : sum); } \
  ANY F subtract(F a, F b) { return add(a, -b); }
UNKIND(float, uint) UNKIND(float2, uint2) UNKIND(float4, uint4) UNKIND(float8, uint8)
UNKIND(float16, uint16)
ANY float4 toHalf(float4 x) {
  ushort4 bits;
  vstore_half4_rte(x, 0, (half*)&bits);
  return flushBelow(vload_half4(0, (half*)&bits), 0x38800000u); }
ANY float toHalf(float x) { return toHalf((float4)(x)).x; }
)";

std::vector<std::string> wordsOf(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;)
    words.push_back(word);
  return words;
}

std::string arithmetic(const std::string& expression) {
  static const std::map<std::string, std::string> names{
      {"+", "add"}, {"-", "subtract"}, {"*", "multiply"}, {"/", "divide"}};
  std::vector<std::string> words = wordsOf(expression);
  if (expression.find("load_half") != std::string::npos ||
      expression.find("loada_half") != std::string::npos ||
      expression.find("read_imagef") != std::string::npos)
    return "flushBelow(" + expression + ", 0x38800000u)";
  if (expression.find("__global") != std::string::npos ||
      expression.find("read_image") != std::string::npos)
    return expression;
  if (words.size() > 1 && names.contains(words[1])) {
    std::string result = words[0];
    for (size_t at = 1; at < words.size(); at += 2)
      result = names.at(words[at]) + "(" + result + ", " + words.at(at + 1) + ")";
    return result;
  }
  for (std::string function : {"sqrt", "floor", "ceil", "rint", "fabs", "-"}) {
    if (!expression.starts_with(function))
      continue;
    std::string result = function + "(flush(" + expression.substr(function.size()) + "))";
    return function == "sqrt" ? "reciprocal(reciprocal(" + result + "))" : result;
  }
  if (expression.starts_with("fma(") || expression.starts_with("mad("))
    throw std::logic_error("the unkind GPU has no rule for " + expression);
  return expression;
}

/// A line that declares float16 values, with float32 that is rounded after each operation instead.
std::string withoutHalves(std::string line) {
  static const std::pair<std::regex, const char*> rules[] = {
      {std::regex(R"(\(\(__global const half4\*\)(.*)\)\[(\d)\])"), "toHalf(vloada_half4($2, $1))"},
      {std::regex(R"(read_imageh(.*);)"), "toHalf(read_imagef$1);"},
      {std::regex(R"(convert_half4?)"), "toHalf"},
      {std::regex(R"(= (\w+ \* \w+) (\+ \w+);)"), "= toHalf(toHalf($1) $2);"},
      {std::regex(R"(\bhalf(4?[ )]))"), "float$1"}};
  for (const auto& [pattern, replacement] : rules)
    line = std::regex_replace(line, pattern, replacement);
  return line;
}

/// `expression` is (a < b), with a minus before it for scalars.
std::string comparison(const std::string& expression, std::map<std::string, bool>& isFloat) {
  size_t open = expression.find('(') + 1;
  std::vector<std::string> words = wordsOf(expression.substr(open, expression.size() - open - 1));
  if (words.size() != 3 || !(isFloat[words[0]] || words[0].starts_with("as_float(")))
    return expression;
  std::string a = "flush(" + words[0] + ")", b = "flush(" + words[2] + ")";
  std::string ordered = a + " " + words[1] + " " + b, either = "isunordered(" + a + ", " + b + ")";
  return expression.substr(0, open) +
         (words[1] == "!=" ? "(" + ordered + ") & !" + either : "(" + ordered + ") | " + either) +
         ")";
}

} // namespace

std::string unkindOpenCl(const std::string& program) {
  std::string result = kPrelude;
  std::map<std::string, bool> isFloat;
  std::istringstream lines(program);
  for (std::string line; std::getline(lines, line); result += line + "\n") {
    std::vector<std::string> words = wordsOf(line);
    if (line.find("cl_khr_fp16") != std::string::npos)
      line.clear();
    if (line.starts_with("half") || line.starts_with("__local half")) {
      line = withoutHalves(line);
      continue;
    }
    if (line.starts_with("vstore_half") && line.find("_rt") > line.find('('))
      line.insert(line.find('('), "_rtz");
    if (words.size() < 4 || words[2] != "=")
      continue;
    size_t start = line.find("= ") + 2, length = line.size() - start - 1;
    std::string expression = line.substr(start, length);
    isFloat[words[1]] = words[0].starts_with("float");
    if (isFloat[words[1]])
      line.replace(start, length, arithmetic(expression));
    else if (expression.starts_with("(") || expression.starts_with("-("))
      line.replace(start, length, comparison(expression, isFloat));
  }
  return result;
}
