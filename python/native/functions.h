// Custom operators that Python supplies. A module calls each as a C function.
#pragma once

#include "python/native/native.h"

#include <wherry/runtime.h>

#include <optional>
#include <string>
#include <vector>

namespace wherry::python {

class Functions {
public:
  /// `dispatch(number, inputs, outputs, attributes)` gives an array for each output. An input is
  /// its type's name, its sizes and a copy of its bytes, and an output is the first two.
  Functions(std::vector<std::string> names, nb::object dispatch);
  Functions(const Functions&) = delete;
  Functions& operator=(const Functions&) = delete;
  ~Functions() = default;

  void offerTo(wherry_instance_options& options);
  /// Throws the exception that has failed a run, if one has.
  void rethrow();

private:
  template <size_t kNumber>
  static int enter(const wherry_node* node) {
    return static_cast<Functions*>(node->context)->call(kNumber, *node);
  }
  int call(size_t number, const wherry_node& node);

  std::vector<std::string> names_;
  std::vector<wherry_named_function> table_;
  nb::object dispatch_;
  std::optional<nb::python_error> raised_;
};

} // namespace wherry::python
