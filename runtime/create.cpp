// Making and destroying an instance: its options, its variant, its tables and its threads.
#include "runtime/cores.h"
#include "runtime/instance.h"

namespace wherry::runtime {
namespace {

/// Fills `known`, which starts as zeros, from a structure of any release's size.
wherry_status readOptions(const wherry_instance_options* options, wherry_instance_options& known,
                          Report& report) {
  if (options && options->size < offsetof(wherry_instance_options, gpu)) {
    report.hint.add("set it to sizeof(wherry_instance_options)");
    return report.fail(WHERRY_ERROR_ARGUMENT, "the options' size is ", options->size,
                       ", which is too small");
  }
  // A program built for a later runtime is welcome as long as it leaves the later options alone.
  for (size_t at = sizeof *options; options && at < options->size; ++at)
    if (reinterpret_cast<const char*>(options)[at])
      return report.fail(WHERRY_ERROR_ARGUMENT, "an option is set that needs a later runtime");
  if (options)
    __builtin_memcpy(&known, options, options->size < sizeof known ? options->size : sizeof known);
  if (known.reserved || known.reserved_too ||
      known.gpu_flags & ~(WHERRY_GPU_VALIDATE | WHERRY_GPU_ONE_KERNEL_A_SUBMIT))
    return report.fail(WHERRY_ERROR_ARGUMENT, "an option is set that needs a later runtime");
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

wherry_instance* allocateInstance(wherry_module& module, const wherry_instance_options& options) {
  size_t dimsAt = sizeof(wherry_instance), dimBytes = module.dimCount * sizeof(int64_t);
  size_t keptAt = dimsAt + 2 * dimBytes, slotsAt = keptAt + module.stateCount * sizeof(Kept);
  size_t pointersAt = slotsAt + module.tensorCount() * sizeof(Slot);
  size_t functionsAt = pointersAt + module.tensorCount() * sizeof(void*);
  size_t bytes = functionsAt + module.functionCount * sizeof(wherry_function);
  Host host(options);
  char* memory = host.allocate(bytes);
  if (!memory)
    return nullptr;

  __builtin_memset(memory, 0, bytes);
  auto* instance = reinterpret_cast<wherry_instance*>(memory);
  __atomic_add_fetch(&module.references, 1, __ATOMIC_RELAXED);
  instance->allocatedBytes = bytes;
  instance->host = host;
  instance->module = &module;
  instance->slots = reinterpret_cast<Slot*>(memory + slotsAt);
  instance->pointers = reinterpret_cast<void**>(memory + pointersAt);
  instance->dims = reinterpret_cast<int64_t*>(memory + dimsAt);
  instance->boundDims = instance->dims + module.dimCount;
  instance->kept = reinterpret_cast<Kept*>(memory + keptAt);
  __builtin_memcpy(instance->dims, module.dims, dimBytes);
  instance->call = {.input_dims = instance->dims,
                    .output_dims = instance->dims + module.firstDim(module.inputCount()),
                    .inputs = instance->pointers,
                    .outputs = instance->pointers + module.inputCount(),
                    .context = instance,
                    .parallel_for = ThreadPool::parallelFor,
                    .functions = reinterpret_cast<wherry_function*>(memory + functionsAt),
                    .function_context = options.context};
  wherry_instance_set_observer(instance, nullptr, nullptr);
  return instance;
}

wherry_status bindFunctions(wherry_instance& instance, const wherry_instance_options& options,
                            Report& report) {
  const wherry_module& module = *instance.module;
  auto* table = const_cast<wherry_function*>(instance.call.functions);
  for (size_t at = 0; at < module.functionCount; ++at) {
    for (size_t given = 0; options.functions && given < options.function_count; ++given)
      if (const char* name = options.functions[given].name;
          name && equal(name, module.functions[at]))
        table[at] = options.functions[given].function;
    if (!table[at]) {
      report.hint.add("run it from a program that lists the function in "
                      "wherry_instance_options::functions");
      return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " calls the function ",
                         Quoted{module.functions[at]}, ", which it was not given");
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
  instance.call.threads = threads;
  if (instance.pool.start(threads, cores, nanoseconds, {options.parallel, options.context}))
    return WHERRY_OK;
  report.hint.add("ask for fewer");
  return report.fail(WHERRY_ERROR_RESOURCES, "cannot start ", threads, " threads");
}

wherry_status createInstance(wherry_module& module, const wherry_instance_options& options,
                             wherry_instance*& result, Report& report) {
  wherry_instance* made = allocateInstance(module, options);
  if (!made)
    return report.outOfMemory(sizeof *made);
  wherry_status status = bindFunctions(*made, options, report);
  if (status == WHERRY_OK)
    status = openDriver(module, options, made->driver, report);
  if (status == WHERRY_OK)
    status = startThreads(*made, options, report);
  if (status != WHERRY_OK) {
    wherry_instance_destroy(made);
    return status;
  }
  made->host.log(WHERRY_LOG_INFO, report.subject, " runs its code for ", module.target, " on ",
                 made->call.threads, made->call.threads == 1 ? " thread" : " threads");
  result = made;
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
  wherry_instance_options known = {};
  WHERRY_TRY(runtime::readOptions(options, known, report));
  runtime::Host host(known);
  if (module->passedOver[0])
    host.log(WHERRY_LOG_WARNING, "not using the DSP: ", module->passedOver);
  for (; module->fallback; module = module->fallback) {
    wherry_error failure;
    runtime::Report attempt(&failure, module->name);
    wherry_status status = runtime::createInstance(*module, known, *instance, attempt);
    if (status == WHERRY_OK)
      return status;
    if (!runtime::meansNoSuchDevice(status)) {
      report.hint.add(failure.hint);
      return report.fail(status, failure.message);
    }
    host.log(WHERRY_LOG_WARNING, "not using ", module->target, ": ", failure.message);
  }
  return runtime::createInstance(*module, known, *instance, report);
}

void wherry_instance_destroy(wherry_instance* instance) {
  if (!instance)
    return;
  runtime::Host host = instance->host;
  instance->pool.stop();
  if (instance->driver)
    instance->driver->close();
  else
    host.release(instance->memory, instance->memoryBytes);
  for (size_t at = 0; at < instance->module->stateCount; ++at)
    host.release(instance->kept[at].memory, instance->kept[at].capacity);
  wherry_module_release(instance->module);
  host.release(instance, instance->allocatedBytes);
}

const char* wherry_instance_target(const wherry_instance* instance) {
  return instance->module->target;
}

size_t wherry_instance_layer_count(const wherry_instance* instance) {
  return wherry_module_layer_count(instance->module);
}
