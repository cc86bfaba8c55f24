// An instance's states: where they are kept, their part in a run, and the calls that reach them.
#include "runtime/drivers/gpu/sharing.h"
#include "runtime/instance.h"

namespace wherry::runtime {
namespace {

/// On the instance's GPU or DSP, or else from its host.
class Memory final : public StateMemory {
public:
  Memory(const wherry_instance& instance, Report& report) : instance_(instance), report_(report) {}

  /// For what a State has returned.
  wherry_status check(bool succeeded) const { return succeeded ? WHERRY_OK : status_; }

  bool allocate(Block& block) override {
    if (block.capacity <= PTRDIFF_MAX && instance_.driver)
      return (status_ = instance_.driver->allocateState(block, report_)) == WHERRY_OK;
    block.data =
        block.capacity <= PTRDIFF_MAX ? instance_.host.allocateGrowing(block.capacity) : nullptr;
    if (!block.data)
      status_ = report_.outOfMemory(block.capacity);
    return block.data;
  }

  void release(const Block& block) override {
    if (block.buffer)
      instance_.driver->releaseState(block);
    else
      instance_.host.release(block.data, block.capacity);
  }

  bool isCallers() const override { return !instance_.driver; }

  bool transfer(const Block& block, size_t bytes, bool toDevice) override {
    if (block.buffer)
      status_ = instance_.driver->transferState(block, bytes, toDevice, report_);
    return !block.buffer || status_ == WHERRY_OK;
  }

private:
  const wherry_instance& instance_;
  Report& report_;
  wherry_status status_ = WHERRY_OK;
};

size_t outputOf(const wherry_module& method, size_t state) {
  return method.inputCount() + method.state(state).output;
}

size_t bytesOf(const wherry_instance& instance, size_t tensor) {
  size_t bytes = 0;
  const wherry_module& method = *instance.module;
  tensorBytes(method.tensors[tensor].dtype, shapeIn(instance.dims, method, tensor), bytes);
  return bytes;
}

wherry_status checkFits(const wherry_tensor_info& reader, DimList shape, Report& report) {
  for (size_t axis = 0; axis < shape.rank; ++axis)
    if (reader.shape[axis] >= 0 && reader.shape[axis] != shape.dims[axis])
      return report.fail(WHERRY_ERROR_SHAPE, "the two ends of a state differ: its value is ", shape,
                         ", and the input ", Quoted{reader.name}, " is ", reader.shape_text);
  return WHERRY_OK;
}

/// Makes room for a copy of an output.
wherry_status reserveCopy(wherry_instance& instance, Block& copy, size_t bytes, Report& report) {
  if (copy.data && bytes <= copy.capacity)
    return WHERRY_OK;
  instance.host.release(copy.data, copy.capacity);
  copy = {instance.host.allocate(bytes), bytes, nullptr};
  return copy.data ? WHERRY_OK : report.outOfMemory(bytes);
}

/// To wherever the caller has bound it, or has been shown it.
wherry_status deliver(wherry_instance& instance, size_t index, Memory& memory, Report& report) {
  const Slot& slot = instance.slots[outputOf(*instance.module, index)];
  if (!slot.given && !slot.watched)
    return WHERRY_OK;
  WHERRY_TRY(
      memory.check(instance.states[index].save(memory, slot.given ? slot.data : slot.copy.data)));
  return slot.given && slot.buffer
             ? gpu::transfer(*slot.buffer, slot.bufferOffset, slot.bytes, true, report)
             : WHERRY_OK;
}

/// Has every method read the state itself again.
void takeBack(wherry_instance& instance, size_t index) {
  for (wherry_instance* method = instance.first; method; method = method->next) {
    int32_t input = method->module->state(index).input;
    if (input >= 0 && method->slots[input].given)
      method->slots[input].given = method->planned = method->prepared = false;
  }
}

wherry_status checkAllCanRewind(const wherry_instance& instance, Report& report) {
  for (const wherry_module* method = instance.module->first; method; method = method->next)
    if (const wherry_manifest_state* replaced = replacedBesideGrowth(*method->manifest)) {
      report.hint.add("save the state and restore it, or rewind each state by its name");
      return report.fail(WHERRY_ERROR_ARGUMENT, "the state ",
                         Quoted{method->text(replaced->tensor.name)},
                         " cannot be rewound with the others, since each run replaces it");
    }
  bool anyGrows = false;
  for (size_t index = 0; index < instance.module->stateCount(); ++index)
    anyGrows |= instance.states[index].grows();
  if (anyGrows)
    return WHERRY_OK;
  report.hint.add("save the state, and restore it");
  return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " has no state that grows");
}

wherry_status checkCanRewind(const wherry_instance& instance, size_t index, size_t length,
                             Report& report) {
  Quoted name = {instance.module->stateInfo(index).name};
  const State& state = instance.states[index];
  if (!state.grows()) {
    report.hint.add("save it, and restore it");
    return report.fail(WHERRY_ERROR_ARGUMENT, "the state ", name, " does not grow");
  }
  if (length > state.length())
    return report.fail(WHERRY_ERROR_ARGUMENT, "the state ", name, " has ", state.length(),
                       " rows, so it cannot be rewound to ", length);
  return WHERRY_OK;
}

/// What methods last gave as this state is no longer what it holds.
void outdate(wherry_instance& instance, size_t index, const wherry_instance* except = nullptr) {
  for (wherry_instance* method = instance.first; method; method = method->next)
    if (method != except && method->module->state(index).output >= 0)
      method->slots[outputOf(*method->module, index)].outdated = true;
}

} // namespace

wherry_status shapeStates(wherry_instance& instance, Report& report) {
  const wherry_module& method = *instance.module;
  // A first shape may follow that of another input, and its absence is the better complaint.
  for (size_t input = 0; method.stateCount() && input < method.inputCount(); ++input)
    if (!instance.slots[input].given && !instance.slots[input].state)
      return report.fail(WHERRY_ERROR_ARGUMENT, "input ", Quoted{method.tensors[input].name},
                         " has not been set");
  for (size_t index = 0; index < method.stateCount(); ++index) {
    const wherry_manifest_state& use = method.state(index);
    if (use.input < 0 || instance.slots[use.input].given)
      continue;
    const wherry_tensor_info& input = method.tensors[use.input];
    int64_t shape[WHERRY_MAX_RANK], *planned = instance.dims + method.firstDim(use.input);
    instance.states[index].shapeInput(use, instance.dims, shape);
    WHERRY_TRY(checkFits(input, {shape, static_cast<size_t>(input.ndim)}, report));
    for (int32_t axis = 0; axis < input.ndim; ++axis) {
      if (planned[axis] != shape[axis])
        instance.planned = instance.prepared = false;
      planned[axis] = shape[axis];
    }
    instance.slots[use.input].bytes = bytesOf(instance, use.input);
  }
  return WHERRY_OK;
}

wherry_status placeStates(wherry_instance& instance, Report& report) {
  const wherry_module& method = *instance.module;
  Memory memory(instance, report);
  for (size_t index = 0; index < method.stateCount(); ++index) {
    const wherry_manifest_state& use = method.state(index);
    State& state = instance.states[index];
    size_t output = outputOf(method, index);
    bool reads = use.input >= 0, writes = use.output >= 0;
    if (writes && !instance.slots[output].late)
      WHERRY_TRY(
          checkFits(method.stateInfo(index), shapeIn(instance.dims, method, output), report));
    WHERRY_TRY(memory.check(state.prepare(
        memory, use, reads ? instance.dims + method.firstDim(use.input) : nullptr,
        writes ? instance.dims + method.firstDim(output) : nullptr,
        reads && instance.slots[use.input].given ? instance.slots[use.input].data : nullptr)));
    if (reads)
      instance.pointers[use.input] = state.input();
    if (writes)
      instance.pointers[output] = state.output();
  }
  return WHERRY_OK;
}

wherry_status fillStates(wherry_instance& instance, Report& report) {
  const wherry_module& method = *instance.module;
  Memory memory(instance, report);
  for (size_t index = 0; index < method.stateCount(); ++index) {
    int32_t input = method.state(index).input;
    if (input < 0)
      continue;
    const Slot& slot = instance.slots[input];
    if (slot.given && slot.buffer)
      WHERRY_TRY(gpu::transfer(*slot.buffer, slot.bufferOffset, slot.bytes, false, report));
    WHERRY_TRY(memory.check(instance.states[index].fill(memory)));
  }
  return WHERRY_OK;
}

wherry_status commitStates(wherry_instance& instance, Report& report) {
  const wherry_module& method = *instance.module;
  Memory memory(instance, report);
  auto forEachWritten = [&](auto step) -> wherry_status {
    for (size_t index = 0; index < method.stateCount(); ++index)
      if (method.state(index).output >= 0)
        WHERRY_TRY(step(index, instance.states[index], outputOf(method, index)));
    return WHERRY_OK;
  };
  WHERRY_TRY(forEachWritten([&](size_t index, State& state, size_t output) -> wherry_status {
    if (instance.slots[output].late)
      WHERRY_TRY(
          checkFits(method.stateInfo(index), shapeIn(instance.dims, method, output), report));
    if (instance.driver && instance.pointers[output] != state.output())
      WHERRY_TRY(
          instance.driver->fetchNow(instance.pointers[output], bytesOf(instance, output), report));
    return memory.check(state.collect(memory, instance.pointers[output]));
  }));
  forEachWritten([&](size_t index, State& state, size_t output) -> wherry_status {
    state.commit();
    outdate(instance, index, &instance);
    instance.slots[output].outdated = false;
    return WHERRY_OK;
  });
  return forEachWritten(
      [&](size_t index, State&, size_t) { return deliver(instance, index, memory, report); });
}

wherry_status copyOutState(wherry_instance& instance, size_t tensor, void*& data, Report& report) {
  const wherry_module& method = *instance.module;
  Slot& slot = instance.slots[tensor];
  if (!slot.watched) {
    if (instance.ran && slot.outdated) {
      report.hint.add("ask for it straight after the run, or save the state");
      return report.fail(WHERRY_ERROR_ARGUMENT, "output ", Quoted{method.tensors[tensor].name},
                         " is state, which has changed since this method ran");
    }
    WHERRY_TRY(reserveCopy(instance, slot.copy, bytesOf(instance, tensor), report));
    size_t index = 0;
    while (method.state(index).output < 0 || outputOf(method, index) != tensor)
      ++index;
    Memory memory(instance, report);
    if (instance.ran)
      WHERRY_TRY(memory.check(instance.states[index].save(memory, slot.copy.data)));
    slot.watched = !slot.late;
  }
  data = slot.copy.data;
  return WHERRY_OK;
}

void openStates(wherry_instance& instance) {
  const wherry_module& method = *instance.module;
  for (size_t index = 0; index < method.stateCount(); ++index) {
    const wherry_manifest_state& use = method.state(index);
    instance.states[index].open(use, *method.manifest, method.stateInfo(index).dtype.bits / 8);
    if (use.input >= 0)
      instance.slots[use.input].state = true;
    if (use.output >= 0)
      instance.slots[outputOf(method, index)].state = true;
  }
}

void closeStates(wherry_instance& instance) {
  Report report(nullptr);
  Memory memory(instance, report);
  for (size_t tensor = 0; tensor < instance.module->tensorCount(); ++tensor) {
    Block& copy = instance.slots[tensor].copy;
    instance.host.release(copy.data, copy.capacity);
    copy = {};
  }
  for (size_t index = 0; &instance == instance.first && index < instance.module->stateCount();
       ++index)
    instance.states[index].close(memory);
}

} // namespace wherry::runtime

namespace runtime = wherry::runtime;

void wherry_instance_reset(wherry_instance* instance) {
  for (size_t index = 0; index < instance->module->stateCount(); ++index)
    wherry_instance_restore_state(instance, index, nullptr, nullptr);
}

wherry_status wherry_instance_rewind(wherry_instance* instance, size_t state, size_t length,
                                     wherry_error* error) {
  const wherry_module& method = *instance->module;
  runtime::Report report(error, method.name);
  WHERRY_TRY(state == WHERRY_ALL_STATES
                 ? runtime::checkAllCanRewind(*instance, report)
                 : runtime::checkIndex(state, method.stateCount(), "state", report));
  auto isMeant = [&](size_t index) {
    return state == WHERRY_ALL_STATES ? method.state(index).axis >= 0 : index == state;
  };
  for (size_t index = 0; index < method.stateCount(); ++index)
    if (isMeant(index))
      WHERRY_TRY(runtime::checkCanRewind(*instance, index, length, report));
  runtime::Memory memory(*instance, report);
  for (size_t index = 0; index < method.stateCount(); ++index) {
    if (!isMeant(index))
      continue;
    runtime::takeBack(*instance, index);
    runtime::outdate(*instance, index);
    WHERRY_TRY(memory.check(instance->states[index].rewind(memory, static_cast<int64_t>(length))));
  }
  return WHERRY_OK;
}

wherry_status wherry_instance_state_shape(const wherry_instance* instance, size_t state,
                                          int64_t* shape, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  WHERRY_TRY(runtime::checkIndex(state, instance->module->stateCount(), "state", report));
  if (!shape && instance->module->stateInfo(state).ndim)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the place for the shape is null");
  instance->states[state].shape(shape);
  return WHERRY_OK;
}

wherry_status wherry_instance_save_state(wherry_instance* instance, size_t state, void* data,
                                         size_t bytes, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  WHERRY_TRY(runtime::checkIndex(state, instance->module->stateCount(), "state", report));
  const wherry_tensor_info& info = instance->module->stateInfo(state);
  int64_t dims[WHERRY_MAX_RANK];
  instance->states[state].shape(dims);
  runtime::DimList shape = {dims, static_cast<size_t>(info.ndim)};
  size_t due = 0;
  if (!runtime::tensorBytes(info.dtype, shape, due))
    return report.fail(WHERRY_ERROR_ARGUMENT, "the state ", runtime::Quoted{info.name},
                       " has no shape until the first run");
  if (bytes != due || (bytes && !data))
    return report.fail(WHERRY_ERROR_ARGUMENT, "the state ", runtime::Quoted{info.name}, " is ",
                       shape, ", which takes ", due, " bytes, and was given ", data ? bytes : 0);
  runtime::Memory memory(*instance, report);
  return memory.check(instance->states[state].save(memory, data));
}

wherry_status wherry_instance_restore_state(wherry_instance* instance, size_t state,
                                            const DLTensor* tensor, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  WHERRY_TRY(runtime::checkIndex(state, instance->module->stateCount(), "state", report));
  if (tensor) {
    const wherry_tensor_info& info = instance->module->stateInfo(state);
    size_t bytes = 0;
    WHERRY_TRY(runtime::checkTensor(*tensor, info, "state", bytes, report));
    if (runtime::onGpu(*tensor))
      return report.fail(WHERRY_ERROR_ARGUMENT, "state ", runtime::Quoted{info.name},
                         " is not in the CPU's memory");
    instance->first->rival = nullptr;
    runtime::Memory memory(*instance, report);
    WHERRY_TRY(memory.check(instance->states[state].restore(
        memory, bytes ? static_cast<const char*>(tensor->data) + tensor->byte_offset : nullptr,
        tensor->shape)));
  } else {
    instance->states[state].reset();
  }
  runtime::takeBack(*instance, state);
  runtime::outdate(*instance, state);
  return WHERRY_OK;
}
