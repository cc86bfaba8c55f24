#include "python/native/functions.h"

#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace wherry::python {
namespace {

/// A node does not say which function it calls, so each needs an entry point of its own.
constexpr size_t kMostFunctions = 64;

size_t bytesOf(const wherry_operand& operand) {
  return std::accumulate(operand.dims, operand.dims + operand.rank,
                         size_t(byteWidth(DType(operand.type))), std::multiplies());
}

nb::list describe(const wherry_operand& operand) {
  nb::list description;
  description.append(decoded(nameOf(DType(operand.type))));
  description.append(tupleOf(std::vector<int64_t>(operand.dims, operand.dims + operand.rank)));
  return description;
}

} // namespace

Functions::Functions(std::vector<std::string> names, nb::object dispatch)
    : names_(std::move(names)), dispatch_(std::move(dispatch)) {
  static constexpr auto kEntries = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
    return std::array{&enter<kNumbers>...};
  }(std::make_index_sequence<kMostFunctions>());
  if (names_.size() > kMostFunctions)
    raise("UsageError", "Python can give a module at most 64 functions",
          "give several operators one function");
  for (size_t number = 0; number < names_.size(); ++number)
    table_.push_back({names_[number].c_str(), kEntries[number]});
}

void Functions::offerTo(wherry_instance_options& options) {
  options.context = this;
  options.functions = table_.data();
  options.function_count = table_.size();
}

void Functions::rethrow() {
  if (raised_)
    throw nb::python_error(*std::exchange(raised_, std::nullopt));
}

// No exception may pass through the module's code.
int Functions::call(size_t number, const wherry_node& node) {
  nb::gil_scoped_acquire held;
  try {
    nb::list inputs, outputs;
    for (const wherry_operand& input : std::span(node.inputs, node.input_count)) {
      nb::list description = describe(input);
      // The function may keep its arguments, and so may a traceback.
      description.append(nb::bytearray(input.data, bytesOf(input)));
      inputs.append(description);
    }
    for (const wherry_operand& output : std::span(node.outputs, node.output_count))
      outputs.append(describe(output));
    nb::object results =
        dispatch_(number, inputs, outputs, nb::bytes(node.attributes, node.attribute_bytes));
    for (size_t at = 0; at < node.output_count; ++at) {
      Buffer result;
      result.open(nb::object(results[at]));
      std::copy_n(result.bytes().data(), std::min(result.bytes().size(), bytesOf(node.outputs[at])),
                  static_cast<std::byte*>(node.outputs[at].data));
    }
    return 0;
  } catch (nb::python_error& exception) {
    raised_.emplace(std::move(exception));
  } catch (const std::exception&) {
    PyErr_NoMemory();
    raised_.emplace();
  }
  return 1;
}

} // namespace wherry::python
