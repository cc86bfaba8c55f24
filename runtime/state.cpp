// An instance keeps a copy of each output that is state, and gives it as an input to the next run.
// The copy is made only once a run has succeeded, so a failed or cancelled one changes nothing.
#include "runtime/instance.h"

namespace wherry::runtime {
namespace {

/// Keeps what it holds. A cache that grows a step at a time moves only when it has doubled.
wherry_status reserve(const Host& host, Kept& kept, size_t bytes, Report& report) {
  if (kept.memory && bytes <= kept.capacity)
    return WHERRY_OK;
  size_t capacity = kept.capacity <= PTRDIFF_MAX / 2 && 2 * kept.capacity > bytes
                        ? 2 * kept.capacity
                    : bytes ? bytes
                            : 1;
  char* memory = host.allocate(capacity);
  if (!memory)
    return report.outOfMemory(capacity);
  if (kept.memory)
    __builtin_memcpy(memory, kept.memory, kept.capacity);
  host.release(kept.memory, kept.capacity);
  kept.memory = memory;
  kept.capacity = capacity;
  return WHERRY_OK;
}

wherry_status writeFirstValue(wherry_instance& instance, const StateInfo& state, Kept& kept,
                              Report& report) {
  const wherry_tensor_info& info = instance.module->tensors[state.ends.input];
  for (int32_t axis = 0; axis < info.ndim; ++axis) {
    int32_t size = state.ends.dims[axis];
    kept.dims[axis] = size >= 0 ? size : instance.dims[-1 - size];
  }
  size_t bytes = 0;
  if (!tensorBytes(info.dtype, {kept.dims, static_cast<size_t>(info.ndim)}, bytes))
    return report.fail(WHERRY_ERROR_SHAPE, "the state ", Quoted{info.name},
                       " would have an impossible shape");
  WHERRY_TRY(reserve(instance.host, kept, bytes, report));
  if (state.first.size)
    __builtin_memcpy(kept.memory, state.first.data, bytes);
  else
    __builtin_memset(kept.memory, 0, bytes);
  return WHERRY_OK;
}

/// Where a state's next value is after a run, in the CPU's memory.
wherry_status findNext(wherry_instance& instance, const StateInfo& state, Bytes& value,
                       Report& report) {
  const wherry_module& module = *instance.module;
  size_t output = module.inputCount() + state.ends.output;
  const wherry_tensor_info &in = module.tensors[state.ends.input], &out = module.tensors[output];
  DimList shape = shapeIn(instance.dims, module, output);
  bool fits = in.ndim == out.ndim && in.dtype.bits == out.dtype.bits &&
              tensorBytes(out.dtype, shape, value.size);
  for (int32_t axis = 0; fits && axis < in.ndim; ++axis)
    fits = in.shape[axis] < 0 || in.shape[axis] == shape.dims[axis];
  if (!fits)
    return report.fail(WHERRY_ERROR_SHAPE, "the two ends of a state differ: the output ",
                       Quoted{out.name}, " is ", shape, ", and the input ", Quoted{in.name}, " is ",
                       in.shape_text);
  value.data = static_cast<const char*>(instance.pointers[output]);
  return instance.slots[output].given && instance.slots[output].buffer
             ? instance.driver->fetch(value.data, value.size, report)
             : WHERRY_OK;
}

} // namespace

wherry_status feedStates(wherry_instance& instance, Report& report) {
  const wherry_module& module = *instance.module;
  // A first shape may follow that of another input, and its absence is the better complaint.
  for (size_t input = 0; module.stateCount && input < module.inputCount(); ++input)
    if (!instance.slots[input].given && !wherry_module_is_state(&module, input, nullptr))
      return report.fail(WHERRY_ERROR_ARGUMENT, "input ", Quoted{module.tensors[input].name},
                         " has not been set");
  for (size_t at = 0; at < module.stateCount; ++at) {
    const StateInfo& state = module.states[at];
    Kept& kept = instance.kept[at];
    if (kept.takenOver)
      continue;
    if (!kept.fed)
      WHERRY_TRY(writeFirstValue(instance, state, kept, report));
    const wherry_tensor_info& info = module.tensors[state.ends.input];
    WHERRY_TRY(adopt(instance, state.ends.input,
                     {kept.memory, {kDLCPU, 0}, info.ndim, info.dtype, kept.dims}, instance.dims,
                     report));
  }
  return WHERRY_OK;
}

wherry_status keepStates(wherry_instance& instance, Report& report) {
  const wherry_module& module = *instance.module;
  // The first round can fail, and the second cannot.
  for (int round = 0; round < 2; ++round) {
    for (size_t at = 0; at < module.stateCount; ++at) {
      Kept& kept = instance.kept[at];
      if (kept.takenOver)
        continue;
      Bytes value;
      WHERRY_TRY(findNext(instance, module.states[at], value, report));
      WHERRY_TRY(reserve(instance.host, kept, value.size, report));
      if (round == 0)
        continue;
      DimList shape =
          shapeIn(instance.dims, module, module.inputCount() + module.states[at].ends.output);
      __builtin_memcpy(kept.dims, shape.dims, shape.rank * sizeof(int64_t));
      if (value.size)
        __builtin_memcpy(kept.memory, value.data, value.size);
      kept.fed = true;
    }
  }
  return WHERRY_OK;
}

} // namespace wherry::runtime

void wherry_instance_reset(wherry_instance* instance) {
  for (size_t at = 0; at < instance->module->stateCount; ++at)
    instance->kept[at].fed = instance->kept[at].takenOver = false;
}
