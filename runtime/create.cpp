// Making and destroying an instance: its options, its variant, its tables and its threads.
#include "runtime/cores.h"
#include "runtime/instance.h"

namespace wherry::runtime {
namespace {

wherry_status checkOptions(const wherry_instance_options& known, Report& report) {
  if (known.size != sizeof known) {
    report.hint.add("set it to sizeof(wherry_instance_options), with this runtime's header");
    return report.fail(WHERRY_ERROR_ARGUMENT, "the options' size is ", known.size, ", and must be ",
                       sizeof known);
  }
  if (known.gpu_flags &
      ~(WHERRY_GPU_VALIDATE | WHERRY_GPU_ONE_KERNEL_A_SUBMIT | WHERRY_GPU_IF_FASTER))
    return report.fail(WHERRY_ERROR_ARGUMENT, "gpu_flags has a bit that means nothing");
  if (known.gpu_batch_length > WHERRY_MAX_BATCH_LENGTH)
    return report.fail(WHERRY_ERROR_ARGUMENT, "batches of ", known.gpu_batch_length,
                       " kernels were asked for, and the most is ", WHERRY_MAX_BATCH_LENGTH);
  if (known.threads > WHERRY_MAX_THREADS)
    return report.fail(WHERRY_ERROR_ARGUMENT, known.threads,
                       " threads were asked for, and the most is ", WHERRY_MAX_THREADS);
  if (!known.allocate != !known.release)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the options have only one of allocate and release");
  if (known.parallel && !known.threads)
    return report.fail(WHERRY_ERROR_ARGUMENT,
                       "with a thread pool of your own, the options must say how many threads");
  if (known.cores & ~platform::affinity()) {
    report.hint.add("bit 0 is the first core of /proc/cpuinfo");
    return report.fail(WHERRY_ERROR_ARGUMENT, "a core was asked for that this thread may not use");
  }
  return WHERRY_OK;
}

void loopOnFirst(void* instance, wherry_task task, void* frame, size_t count) {
  ThreadPool::parallelFor(static_cast<wherry_instance*>(instance)->first, task, frame, count);
}

size_t functionCountOf(const wherry_module& method) {
  size_t count = 0;
  Item name = {};
  for (const char* list = method.text(method.manifest->functions); takeItem(list, name);)
    ++count;
  return count;
}

/// Without `first`, it is the first.
wherry_instance* allocateMethod(wherry_module& module, const wherry_instance_options& options,
                                wherry_instance* first) {
  size_t dimsAt = sizeof(wherry_instance), dimBytes = module.dimCount * sizeof(int64_t);
  size_t statesAt = dimsAt + 2 * dimBytes, stateCount = first ? 0 : module.stateCount();
  size_t slotsAt = statesAt + stateCount * sizeof(State);
  size_t pointersAt = slotsAt + module.tensorCount() * sizeof(Slot);
  size_t functionsAt = pointersAt + module.tensorCount() * sizeof(void*);
  size_t bytes = functionsAt + functionCountOf(module) * sizeof(wherry_function);
  Host host(options);
  char* memory = host.allocate(bytes);
  if (!memory)
    return nullptr;

  __builtin_memset(memory, 0, bytes);
  auto* instance = reinterpret_cast<wherry_instance*>(memory);
  __atomic_add_fetch(&module.first->references, 1, __ATOMIC_RELAXED);
  instance->first = first ? first : instance;
  instance->allocatedBytes = bytes;
  instance->host = host;
  instance->module = instance->held = &module;
  instance->slots = reinterpret_cast<Slot*>(memory + slotsAt);
  instance->pointers = reinterpret_cast<void**>(memory + pointersAt);
  instance->dims = reinterpret_cast<int64_t*>(memory + dimsAt);
  instance->boundDims = instance->dims + module.dimCount;
  instance->states = first ? first->states : reinterpret_cast<State*>(memory + statesAt);
  openStates(*instance);
  __builtin_memcpy(instance->dims, module.dims, dimBytes);
  instance->call = {.input_dims = instance->dims,
                    .output_dims = instance->dims + module.firstDim(module.inputCount()),
                    .inputs = instance->pointers,
                    .outputs = instance->pointers + module.inputCount(),
                    .context = instance,
                    .parallel_for = first ? loopOnFirst : ThreadPool::parallelFor,
                    .functions = reinterpret_cast<wherry_function*>(memory + functionsAt),
                    .function_context = options.context};
  wherry_instance_set_observer(instance, nullptr, nullptr);
  return instance;
}

wherry_status bindFunctions(wherry_instance& instance, const wherry_instance_options& options,
                            Report& report) {
  const wherry_module& module = *instance.module;
  auto* table = const_cast<wherry_function*>(instance.call.functions);
  Item wanted = {};
  for (const char* list = module.text(module.manifest->functions); takeItem(list, wanted);
       ++table) {
    for (size_t given = 0; options.functions && given < options.function_count; ++given)
      if (const char* name = options.functions[given].name; name && listHas(name, wanted))
        *table = options.functions[given].function;
    if (!*table) {
      report.hint.add("run it from a program that lists the function in "
                      "wherry_instance_options::functions");
      return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " calls the function '", wanted,
                         "', which it was not given");
    }
  }
  return WHERRY_OK;
}

wherry_status startThreads(wherry_instance& instance, const wherry_instance_options& options,
                           Report& report) {
  // A DSP has threads of its own.
  size_t threads = instance.module->dsp ? 1 : options.threads;
  uint64_t cores = options.cores;
  if (!cores && threads != 1 && !options.parallel)
    cores = bigCores(platform::affinity());
  if (!threads) {
    threads = platform::coreCount();
    threads = cores && countCores(cores) < threads ? countCores(cores) : threads;
    threads = threads < WHERRY_MAX_THREADS ? threads : WHERRY_MAX_THREADS;
  }
  if (!options.cores && threads > countCores(cores))
    cores = 0;
  uint32_t spin = options.spin_microseconds;
  uint64_t nanoseconds = spin == WHERRY_NEVER_SPIN ? 0
                         : spin                    ? uint64_t{spin} * 1000
                                                   : ThreadPool::kSpinNanoseconds;
  for (wherry_instance* method = &instance; method; method = method->next)
    method->call.threads = threads;
  if (instance.pool.start(threads, cores, nanoseconds, {options.parallel, options.context}))
    return WHERRY_OK;
  report.hint.add("ask for fewer");
  return report.fail(WHERRY_ERROR_RESOURCES, "cannot start ", threads, " threads");
}

/// `module` is a variant's first method, and `result` stands for method `number`.
wherry_status createInstance(wherry_module& module, size_t number,
                             const wherry_instance_options& options, wherry_instance*& result,
                             Report& report) {
  wherry_instance *made = nullptr, **link = &made;
  wherry_status status = WHERRY_OK;
  for (wherry_module* method = &module; method && status == WHERRY_OK; method = method->next) {
    wherry_instance* own = *link = allocateMethod(*method, options, made);
    status = own ? bindFunctions(*own, options, report) : report.outOfMemory(sizeof *own);
    if (status == WHERRY_OK) {
      status = openDriver(*method, options, own->driver, report);
      link = &own->next;
    }
  }
  if (status == WHERRY_OK)
    status = startThreads(*made, options, report);
  if (status == WHERRY_OK && made->driver && options.gpu_flags & WHERRY_GPU_IF_FASTER)
    made->driver->planRace(*made);
  // Once the instance is made, it is too late to take the next variant.
  for (wherry_instance* own = made; own && module.fallback && status == WHERRY_OK; own = own->next)
    status = own->driver ? own->driver->load(report) : WHERRY_OK;
  if (status != WHERRY_OK) {
    wherry_instance_destroy(made);
    return status;
  }
  made->host.log(WHERRY_LOG_INFO, report.subject, " runs its code for ", made->module->target,
                 " on ", made->call.threads, made->call.threads == 1 ? " thread" : " threads");
  result = wherry_instance_method(made, number);
  return WHERRY_OK;
}

} // namespace
} // namespace wherry::runtime

namespace runtime = wherry::runtime;

wherry_status wherry_instance_create(wherry_module* module, const wherry_instance_options* options,
                                     wherry_instance** instance, wherry_error* error) {
  runtime::Report report(error, module ? module->name : nullptr);
  if (!module || !instance)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the module or the place for the instance is null");
  *instance = nullptr;
  wherry_instance_options known = {sizeof known};
  known.size = options ? options->size : known.size;
  if (options && options->size == sizeof known)
    known = *options;
  WHERRY_TRY(runtime::checkOptions(known, report));
  size_t number = module->number;
  module = module->first;
  runtime::Host host(known);
  if (module->passedOver[0])
    host.log(WHERRY_LOG_WARNING, "not using the DSP: ", module->passedOver);
  for (; module->fallback; module = module->fallback) {
    wherry_error failure;
    runtime::Report attempt(&failure, module->name);
    wherry_status status = runtime::createInstance(*module, number, known, *instance, attempt);
    if (status == WHERRY_OK)
      return status;
    if (!runtime::meansNoSuchDevice(status)) {
      report.hint.add(failure.hint);
      return report.fail(status, failure.message);
    }
    host.log(WHERRY_LOG_WARNING, "not using ", module->target, ": ", failure.message);
  }
  return runtime::createInstance(*module, number, known, *instance, report);
}

void wherry_instance_destroy(wherry_instance* instance) {
  instance = instance ? instance->first : nullptr;
  if (instance)
    instance->pool.stop();
  for (wherry_instance* method = instance; method; method = method->next)
    runtime::closeStates(*method);
  while (instance) {
    runtime::Host host = instance->host;
    wherry_instance* next = instance->next;
    if (instance->driver)
      instance->driver->close();
    else
      host.release(instance->memory, instance->memoryBytes);
    wherry_module_release(instance->held);
    host.release(instance, instance->allocatedBytes);
    instance = next;
  }
}

wherry_instance* wherry_instance_method(wherry_instance* instance, size_t index) {
  wherry_instance* method = instance->first;
  while (method && method->module->number != index)
    method = method->next;
  return method;
}

const char* wherry_instance_target(const wherry_instance* instance) {
  return instance->module->target;
}

size_t wherry_instance_layer_count(const wherry_instance* instance) {
  return wherry_module_layer_count(instance->module);
}
