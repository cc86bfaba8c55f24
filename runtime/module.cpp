// What a loaded module can be asked.
#include "runtime/module.h"

namespace wherry::runtime {
namespace {

template <typename NameOf>
wherry_status findNamed(const wherry_module& module, const char* role, size_t count, NameOf nameOf,
                        const char* name, size_t* index, wherry_error* error) {
  Report report(error, module.name);
  if (!name || !index)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the name or the place for the index is null");
  for (*index = 0; *index < count; ++*index)
    if (equal(nameOf(*index), name))
      return WHERRY_OK;
  report.hint.add("it has ", count ? "" : "none");
  for (size_t other = 0; other < count; ++other)
    report.hint.add(other ? ", " : "", Quoted{nameOf(other)});
  return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " has no ", role, " named ",
                     Quoted{name});
}

wherry_status findTensor(const wherry_module& module, const char* role, size_t first, size_t count,
                         const char* name, size_t* index, wherry_error* error) {
  auto nameOf = [&](size_t at) { return module.tensors[first + at].name; };
  return findNamed(module, role, count, nameOf, name, index, error);
}

} // namespace
} // namespace wherry::runtime

namespace runtime = wherry::runtime;

size_t wherry_module_method_count(const wherry_module* module) {
  while (module->next)
    module = module->next;
  return module->number + 1;
}

wherry_module* wherry_module_method(const wherry_module* module, size_t index) {
  wherry_module* method = module->first;
  while (method && method->number != index)
    method = method->next;
  return method;
}

const char* wherry_module_method_name(const wherry_module* module) {
  return module->text(module->manifest->method);
}

wherry_status wherry_module_find_method(const wherry_module* module, const char* name,
                                        size_t* index, wherry_error* error) {
  auto nameOf = [&](size_t at) {
    return wherry_module_method_name(wherry_module_method(module, at));
  };
  return runtime::findNamed(*module, "method", wherry_module_method_count(module), nameOf, name,
                            index, error);
}

const char* wherry_module_target(const wherry_module* module) { return module->target; }

size_t wherry_module_input_count(const wherry_module* module) { return module->inputCount(); }

size_t wherry_module_output_count(const wherry_module* module) { return module->outputCount(); }

size_t wherry_module_layer_count(const wherry_module* module) {
  return module->manifest->layer_count;
}

const wherry_tensor_info* wherry_module_input(const wherry_module* module, size_t index) {
  return index < module->inputCount() ? module->tensors + index : nullptr;
}

const wherry_tensor_info* wherry_module_output(const wherry_module* module, size_t index) {
  return index < module->outputCount() ? module->tensors + module->inputCount() + index : nullptr;
}

wherry_status wherry_module_find_input(const wherry_module* module, const char* name, size_t* index,
                                       wherry_error* error) {
  return runtime::findTensor(*module, "input", 0, module->inputCount(), name, index, error);
}

wherry_status wherry_module_find_output(const wherry_module* module, const char* name,
                                        size_t* index, wherry_error* error) {
  return runtime::findTensor(*module, "output", module->inputCount(), module->outputCount(), name,
                             index, error);
}

size_t wherry_module_state_count(const wherry_module* module) { return module->stateCount(); }

const wherry_tensor_info* wherry_module_state(const wherry_module* module, size_t index) {
  return index < module->stateCount() ? &module->stateInfo(index) : nullptr;
}

wherry_status wherry_module_find_state(const wherry_module* module, const char* name, size_t* index,
                                       wherry_error* error) {
  return runtime::findTensor(*module, "state", module->tensorCount(), module->stateCount(), name,
                             index, error);
}

int32_t wherry_module_is_state(const wherry_module* module, size_t input, size_t* output) {
  for (size_t index = 0; index < module->stateCount(); ++index) {
    const wherry_manifest_state& state = module->state(index);
    if (state.input < 0 || static_cast<size_t>(state.input) != input)
      continue;
    if (output)
      *output = state.output < 0 ? SIZE_MAX : state.output;
    return 1;
  }
  return 0;
}
