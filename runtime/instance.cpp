// Preparing and running an instance.
#include "runtime/instance.h"

namespace wherry::runtime {
namespace {

bool sameDims(DimList left, const int64_t* right) {
  for (size_t axis = 0; axis < left.rank; ++axis)
    if (left.dims[axis] != right[axis])
      return false;
  return true;
}

bool overlap(const void* left, size_t leftBytes, const void* right, size_t rightBytes) {
  auto a = reinterpret_cast<uintptr_t>(left), b = reinterpret_cast<uintptr_t>(right);
  return leftBytes && rightBytes && a < b + rightBytes && b < a + leftBytes;
}

const char* roleOf(const wherry_module& module, size_t tensor) {
  return tensor < module.inputCount() ? "input" : "output";
}

wherry_status reportCall(const wherry_instance& instance, int32_t result, Report& report) {
  const wherry_module& module = *instance.module;
  const char* cause = instance.call.error ? instance.call.error : "the module gave no cause";
  if (result == WHERRY_CALL_OK)
    return WHERRY_OK;
  if (result == WHERRY_CALL_STOPPED)
    return report.fail(WHERRY_ERROR_STOPPED, "the observer stopped the run");
  if (result != WHERRY_CALL_BAD_SHAPE)
    return report.fail(WHERRY_ERROR_VALUE, report.subject, " cannot run on these inputs: ", cause);
  report.message.add("the inputs' shapes do not fit ", report.subject, ": ", cause);
  for (size_t input = 0; input < module.inputCount(); ++input)
    report.message.add("\n  ", Quoted{module.tensors[input].name}, " is ",
                       shapeIn(instance.dims, module, input), ", for ",
                       module.tensors[input].shape_text);
  return WHERRY_ERROR_SHAPE;
}

bool hasArenaApart(const wherry_instance& instance) {
  return instance.driver && instance.driver->keepsArenaApart();
}

/// Every input is set, and no tensor of the caller's lies where a run writes another.
wherry_status checkPlacement(const wherry_instance& instance, Report& report) {
  const wherry_module& module = *instance.module;
  for (size_t tensor = 0; tensor < module.tensorCount(); ++tensor) {
    const Slot& slot = instance.slots[tensor];
    const char* role = roleOf(module, tensor);
    Quoted name = {module.tensors[tensor].name};
    if (!slot.given && !slot.state && tensor < module.inputCount())
      return report.fail(WHERRY_ERROR_ARGUMENT, "input ", name, " has not been set");
    if (!slot.given)
      continue;
    if (overlap(slot.data, slot.bytes, instance.memory, instance.memoryBytes) ||
        overlap(slot.data, slot.bytes, instance.call.arena, instance.apartBytes)) {
      report.hint.add("to feed an output back, copy it, or bind it to two buffers in turn");
      return report.fail(WHERRY_ERROR_ARGUMENT, role, " ", name,
                         " lies in memory that this instance's runs overwrite");
    }
    for (size_t other = 0; tensor >= module.inputCount() && other < tensor; ++other)
      if (instance.slots[other].given &&
          overlap(slot.data, slot.bytes, instance.slots[other].data, instance.slots[other].bytes))
        return report.fail(WHERRY_ERROR_ARGUMENT, "output ", name, " overlaps ",
                           roleOf(module, other), " ", Quoted{module.tensors[other].name});
  }
  return WHERRY_OK;
}

wherry_status reserve(wherry_instance& instance, uint64_t bytes, Report& report) {
  if (instance.memory && bytes <= instance.memoryBytes)
    return WHERRY_OK;
  bytes = roomToGrow(*instance.module, instance.memoryBytes, bytes);
  if (!instance.driver)
    instance.host.release(instance.memory, instance.memoryBytes);
  instance.call.arena = instance.memory = nullptr;
  instance.memoryBytes = 0;
  if (bytes <= PTRDIFF_MAX && instance.driver)
    WHERRY_TRY(instance.driver->reserve(bytes, instance.memory, report));
  else if (bytes <= PTRDIFF_MAX)
    instance.memory = instance.host.allocate(bytes);
  instance.memoryBytes = instance.memory ? bytes : 0;
  instance.call.arena = instance.memory;
  if (!instance.memory)
    return report.outOfMemory(bytes);
  instance.host.log(WHERRY_LOG_INFO, report.subject, " now has ", bytes,
                    " bytes for its arena and outputs");
  return WHERRY_OK;
}

/// Whether the module sees a copy of the caller's tensor, in the instance's own memory.
bool isCopied(const wherry_instance& instance, const Slot& slot) {
  return instance.driver && slot.given && !slot.buffer && !slot.state;
}

wherry_status planShapes(wherry_instance& instance, Report& report) {
  const wherry_module& module = *instance.module;
  instance.call.error = nullptr;
  int32_t result = WHERRY_CALL_OK;
  if (instance.driver)
    WHERRY_TRY(instance.driver->plan(instance.call, result, report));
  else
    result = module.entries.plan(&instance.call);
  WHERRY_TRY(reportCall(instance, result, report));
  if (instance.call.arena_bytes < instance.leastArenaBytes)
    instance.call.arena_bytes = instance.leastArenaBytes;
  bool apart = hasArenaApart(instance);
  uint64_t end = apart ? 0 : instance.call.arena_bytes;
  for (size_t output = module.inputCount(); output < module.tensorCount() && end <= PTRDIFF_MAX;
       ++output) {
    DimList shape = shapeIn(instance.dims, module, output);
    bool late = false;
    for (size_t axis = 0; axis < shape.rank; ++axis)
      late |= shape.dims[axis] == -1;
    instance.slots[output].late = late;
    size_t bytes = 0;
    if (!late && !tensorBytes(module.tensors[output].dtype, shape, bytes))
      return report.fail(WHERRY_ERROR_SHAPE, "output ", Quoted{module.tensors[output].name},
                         " would have the impossible shape ", shape);
    Slot& slot = instance.slots[output];
    slot.watched = false;
    slot.offset = roundUp(end, WHERRY_ARENA_ALIGN);
    end = uint64_t{slot.offset} + (slot.state ? 0 : bytes);
  }
  for (size_t input = 0; input < module.inputCount() && end <= PTRDIFF_MAX; ++input) {
    Slot& slot = instance.slots[input];
    if (isCopied(instance, slot)) {
      slot.offset = roundUp(end, WHERRY_ARENA_ALIGN);
      end = uint64_t{slot.offset} + slot.bytes;
    }
  }
  wherry_status status = reserve(instance, end, report);
  if (status == WHERRY_OK && apart)
    status = instance.driver->reserveArena(instance.call.arena_bytes, instance.call.arena, report);
  instance.apartBytes = status == WHERRY_OK && apart ? instance.call.arena_bytes : 0;
  // Data that asked for too much must not doom later runs.
  if (status != WHERRY_OK)
    instance.leastArenaBytes = 0;
  return status;
}

wherry_status placeTensors(wherry_instance& instance, Report& report) {
  const wherry_module& module = *instance.module;
  WHERRY_TRY(checkPlacement(instance, report));
  if (!instance.planned)
    WHERRY_TRY(planShapes(instance, report));
  instance.planned = true;
  for (size_t tensor = 0; tensor < module.tensorCount(); ++tensor) {
    const Slot& slot = instance.slots[tensor];
    instance.pointers[tensor] =
        isCopied(instance, slot) ? instance.memory + slot.offset : slot.data;
  }
  for (size_t output = module.inputCount(); output < module.tensorCount(); ++output) {
    DimList shape = shapeIn(instance.dims, module, output);
    DimList bound = shapeIn(instance.boundDims, module, output);
    if (!instance.slots[output].given)
      instance.pointers[output] =
          instance.slots[output].late ? nullptr : instance.memory + instance.slots[output].offset;
    else if (instance.slots[output].late)
      return report.fail(WHERRY_ERROR_SHAPE, "output ", Quoted{module.tensors[output].name},
                         " cannot be bound, since its shape depends on the inputs' values");
    else if (!sameDims(shape, bound.dims))
      return report.fail(WHERRY_ERROR_SHAPE, "output ", Quoted{module.tensors[output].name},
                         " has shape ", shape, " for these inputs, but is bound to ", bound);
  }
  instance.prepared = true;
  return WHERRY_OK;
}

/// Copies the inputs in and, if the module succeeds, the outputs out.
wherry_status runOnDriver(wherry_instance& instance, int32_t& result, Report& report) {
  const wherry_module& module = *instance.module;
  Driver& driver = *instance.driver;
  for (size_t input = 0; input < module.inputCount(); ++input) {
    const Slot& slot = instance.slots[input];
    if (!isCopied(instance, slot))
      continue;
    __builtin_memcpy(instance.pointers[input], slot.data, slot.bytes);
    WHERRY_TRY(driver.publish(instance.pointers[input], slot.bytes, report));
  }
  instance.report = &report;
  instance.observerStatus = WHERRY_OK;
  WHERRY_TRY(driver.run(instance.call, result, report));
  WHERRY_TRY(instance.observerStatus);
  if (result != WHERRY_CALL_OK)
    return WHERRY_OK;
  for (size_t output = module.inputCount(); output < module.tensorCount(); ++output) {
    const Slot& slot = instance.slots[output];
    size_t bytes = 0;
    if (!slot.state && !(slot.given && slot.buffer) &&
        tensorBytes(module.tensors[output].dtype, shapeIn(instance.dims, module, output), bytes) &&
        bytes)
      WHERRY_TRY(driver.fetch(instance.pointers[output], bytes, report));
  }
  WHERRY_TRY(driver.finish(report));
  for (size_t output = module.inputCount(); output < module.tensorCount(); ++output)
    if (const Slot& slot = instance.slots[output]; isCopied(instance, slot))
      __builtin_memcpy(slot.data, instance.pointers[output], slot.bytes);
  return WHERRY_OK;
}

int32_t afterLayer(void* context, size_t layer, const void* data, size_t bytes) {
  auto& instance = *static_cast<wherry_instance*>(context);
  if (__atomic_load_n(&instance.first->cancelled, __ATOMIC_RELAXED))
    return 1;
  if (!instance.observer)
    return 0;
  if (instance.driver)
    instance.observerStatus = instance.driver->fetchNow(data, bytes, *instance.report);
  return instance.observerStatus != WHERRY_OK ||
         instance.observer(instance.observerContext, layer, data, bytes);
}

wherry_status checkCancelled(wherry_instance& instance, Report& report) {
  if (!__atomic_load_n(&instance.first->cancelled, __ATOMIC_RELAXED))
    return WHERRY_OK;
  __atomic_store_n(&instance.first->cancelled, 0, __ATOMIC_RELAXED);
  return report.fail(WHERRY_ERROR_CANCELLED, "the run was cancelled");
}

/// Checks a tensor, and records where it is and, in `table`, its shape.
wherry_status adopt(wherry_instance& instance, size_t tensor, const DLTensor& given, int64_t* table,
                    Report& report) {
  const wherry_module& module = *instance.module;
  size_t bytes = 0;
  WHERRY_TRY(checkTensor(given, module.tensors[tensor], roleOf(module, tensor), bytes, report));
  // An empty tensor need have no address, but the module may still compute with one.
  void* data =
      bytes ? static_cast<char*>(given.data) + given.byte_offset : static_cast<void*>(&instance);
  auto* buffer = static_cast<wherry_buffer*>(bytes && onGpu(given) ? given.data : nullptr);
  if (buffer)
    data = instance.driver ? instance.driver->locate(given, bytes) : nullptr;
  if (!data)
    return report.fail(WHERRY_ERROR_ARGUMENT, roleOf(module, tensor), " ",
                       Quoted{module.tensors[tensor].name}, " is not in the CPU's memory",
                       instance.driver ? ", nor inside a buffer of this instance's GPU" : "");
  if (buffer)
    instance.first->rival = nullptr;
  Slot& slot = instance.slots[tensor];
  bool reshaped = !sameDims(shapeIn(table, module, tensor), given.shape);
  instance.planned &= (!reshaped && !slot.buffer == !buffer) || tensor >= module.inputCount();
  instance.prepared &= !reshaped && slot.given && slot.data == data && slot.buffer == buffer;

  for (int axis = 0; axis < given.ndim; ++axis)
    table[module.firstDim(tensor) + axis] = given.shape[axis];
  slot.data = data;
  slot.buffer = buffer;
  slot.bufferOffset = given.byte_offset;
  slot.given = true;
  slot.bytes = bytes;
  return WHERRY_OK;
}

} // namespace

wherry_status prepareInstance(wherry_instance& instance, Report& report) {
  if (instance.first->rival)
    return instance.first->driver->runRace(instance, report);
  bool stateful = instance.module->stateCount();
  instance.ran = false;
  if (stateful)
    WHERRY_TRY(shapeStates(instance, report));
  if (!instance.prepared)
    WHERRY_TRY(placeTensors(instance, report));
  return stateful ? placeStates(instance, report) : WHERRY_OK;
}

wherry_status runUncommitted(wherry_instance& instance, uint64_t* nanoseconds, Report& report) {
  for (;;) {
    WHERRY_TRY(checkCancelled(instance, report));
    WHERRY_TRY(prepareInstance(instance, report));
    if (instance.module->stateCount())
      WHERRY_TRY(fillStates(instance, report));
    instance.call.error = nullptr;
    int32_t result = WHERRY_CALL_OK;
    uint64_t start = nanoseconds ? platform::nanoseconds() : 0;
    if (instance.driver)
      WHERRY_TRY(runOnDriver(instance, result, report));
    else
      result = instance.module->entries.run(&instance.call);
    if (nanoseconds)
      *nanoseconds = platform::nanoseconds() - start;
    // A GPU is given a whole run at once, so the wait for it is where a caller's cancel arrives.
    bool waited =
        result == WHERRY_CALL_OK && hasArenaApart(instance) && !instance.module->stateCount();
    if (result == WHERRY_CALL_STOPPED || waited)
      WHERRY_TRY(checkCancelled(instance, report));
    if (result != WHERRY_CALL_NEEDS_ARENA)
      return reportCall(instance, result, report);
    size_t needed = instance.call.arena_bytes;
    instance.leastArenaBytes = needed <= PTRDIFF_MAX / 2 ? 2 * needed : needed;
    instance.planned = instance.prepared = false;
  }
}

wherry_status checkIndex(size_t index, size_t count, const char* role, Report& report) {
  if (index < count)
    return WHERRY_OK;
  return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " has no ", role, " ", index,
                     ": it has ", count, ", numbered from 0");
}

} // namespace wherry::runtime

namespace runtime = wherry::runtime;

wherry_status wherry_instance_set_input(wherry_instance* instance, size_t index,
                                        const DLTensor* tensor, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  WHERRY_TRY(runtime::checkIndex(index, instance->module->inputCount(), "input", report));
  if (tensor)
    return runtime::adopt(*instance, index, *tensor, instance->dims, report);
  if (!instance->slots[index].state)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the tensor for input ", index, " is null");
  instance->prepared &= !instance->slots[index].given;
  instance->slots[index].given = false;
  return WHERRY_OK;
}

wherry_status wherry_instance_bind_output(wherry_instance* instance, size_t index,
                                          const DLTensor* tensor, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  WHERRY_TRY(runtime::checkIndex(index, instance->module->outputCount(), "output", report));
  size_t output = instance->module->inputCount() + index;
  instance->slots[output].watched &= !tensor;
  if (tensor)
    return runtime::adopt(*instance, output, *tensor, instance->boundDims, report);
  instance->prepared &= !instance->slots[output].given;
  instance->slots[output].given = false;
  return WHERRY_OK;
}

wherry_status wherry_instance_prepare(wherry_instance* instance, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  return runtime::prepareInstance(*instance, report);
}

wherry_status wherry_instance_run(wherry_instance* instance, wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  WHERRY_TRY(runtime::runUncommitted(*instance, nullptr, report));
  if (instance->module->stateCount())
    WHERRY_TRY(runtime::commitStates(*instance, report));
  instance->ran = true;
  return WHERRY_OK;
}

wherry_status wherry_instance_get_output(const wherry_instance* instance, size_t index,
                                         DLTensor* tensor, wherry_error* error) {
  const wherry_module& module = *instance->module;
  runtime::Report report(error, module.name);
  WHERRY_TRY(runtime::checkIndex(index, module.outputCount(), "output", report));
  size_t output = module.inputCount() + index;
  const wherry_tensor_info& info = module.tensors[output];
  if (!tensor)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the tensor for output ", index, " is null");
  if (!instance->planned) {
    report.hint.add("set the inputs, then run or prepare the instance");
    return report.fail(WHERRY_ERROR_ARGUMENT, "output ", runtime::Quoted{info.name},
                       " has no shape yet");
  }
  const runtime::Slot& slot = instance->slots[output];
  if (slot.late && !instance->ran) {
    report.hint.add("run the instance first");
    return report.fail(WHERRY_ERROR_ARGUMENT, "the shape of output ", runtime::Quoted{info.name},
                       " depends on the inputs' values");
  }
  *tensor = {.data = slot.given  ? slot.data
                     : slot.late ? instance->pointers[output]
                                 : instance->memory + slot.offset,
             .device = {kDLCPU, 0},
             .ndim = info.ndim,
             .dtype = info.dtype,
             .shape =
                 (slot.given ? instance->boundDims : instance->dims) + module.firstDim(output)};
  if (slot.state && !slot.given)
    return runtime::copyOutState(const_cast<wherry_instance&>(*instance), output, tensor->data,
                                 report);
  if (slot.given && slot.buffer) {
    tensor->data = slot.buffer;
    tensor->device = wherry_buffer_device(slot.buffer);
    tensor->byte_offset = slot.bufferOffset;
  }
  return WHERRY_OK;
}

void wherry_instance_set_observer(wherry_instance* instance, wherry_observer observer,
                                  void* context) {
  if (observer)
    instance->first->rival = nullptr;
  instance->observer = observer;
  instance->observerContext = context;
  // A DSP would have to answer its host after every layer.
  instance->call.after_layer = observer || !instance->module->dsp ? runtime::afterLayer : nullptr;
}

void wherry_instance_cancel(wherry_instance* instance) {
  __atomic_store_n(&instance->first->cancelled, 1, __ATOMIC_RELAXED);
}

wherry_status wherry_instance_time_layers(wherry_instance* instance, uint64_t* nanoseconds,
                                          wherry_error* error) {
  runtime::Report report(error, instance->module->name);
  if (nanoseconds)
    instance->first->rival = nullptr;
  if (instance->driver && instance->driver->timeLayers(nanoseconds))
    return WHERRY_OK;
  report.hint.add("time its layers with an observer");
  return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " is not for a GPU");
}

wherry_status wherry_buffer_create(wherry_instance* instance, size_t bytes, wherry_buffer** buffer,
                                   wherry_error* error) {
  runtime::Report report(error, instance ? instance->module->name : nullptr);
  if (!instance || !buffer)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the instance or the place for the buffer is null");
  *buffer = nullptr;
  if (!instance->driver)
    return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " is not for a GPU");
  instance->first->rival = nullptr;
  return instance->driver->allocate(bytes, *buffer, report);
}
