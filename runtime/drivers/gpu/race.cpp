#include "runtime/drivers/gpu/race.h"

#include "runtime/drivers/gpu/disk_cache.h"

namespace wherry::runtime::gpu {
namespace {

enum class Winner : uint8_t { None, Gpu, Cpu };

/// The time of a variant that failed.
constexpr uint64_t kNever = UINT64_MAX;

/// The variant for the CPU, if it can take the instance's tables as they are.
wherry_module* rivalOf(const wherry_module& variant) {
  wherry_module* last = variant.fallback;
  while (last && last->fallback)
    last = last->fallback;
  if (!last || needsDriver(*last))
    return nullptr;
  for (const wherry_module *own = &variant, *other = last; own;
       own = own->next, other = other->next)
    if (own->dimCount != other->dimCount ||
        !equal(own->text(own->manifest->functions), other->text(other->manifest->functions)))
      return nullptr;
  return last;
}

/// Moves every method to another variant. Those of the GPU have their drivers back.
void changeVariant(wherry_instance& first, wherry_module* variant) {
  for (wherry_instance* method = &first; method; method = method->next)
    closeStates(*method);
  __builtin_memset(static_cast<void*>(first.states), 0, variant->stateCount() * sizeof(State));
  for (wherry_instance* method = &first; method; method = method->next, variant = variant->next) {
    if (!method->driver)
      method->host.release(method->memory, method->memoryBytes);
    method->call.arena = method->memory = nullptr;
    method->memoryBytes = method->apartBytes = method->leastArenaBytes = 0;
    method->planned = method->prepared = false;
    Driver* driver = method->driver;
    method->driver = method->idleDriver;
    method->idleDriver = driver;
    method->module = variant;
    openStates(*method);
  }
}

void closeIdleDrivers(wherry_instance& first) {
  for (wherry_instance* method = &first; method; method = method->next) {
    method->idleDriver->close();
    method->idleDriver = nullptr;
  }
}

/// The least time of some runs. The first builds kernels and touches memory, and a GPU's clock
/// takes some more to rise.
uint64_t timeOf(wherry_instance& method) {
  constexpr uint64_t kEnough = 250'000'000;
  constexpr int kMostRuns = 32;
  uint64_t least = kNever, spent = 0;
  for (int run = 0; run <= kMostRuns && spent < kEnough; ++run) {
    Report quiet(nullptr);
    uint64_t took = 0;
    if (wherry_status status = runUncommitted(method, &took, quiet)) {
      // That was meant for the caller's own run.
      if (status == WHERRY_ERROR_CANCELLED)
        wherry_instance_cancel(&method);
      return kNever;
    }
    if (run > 0) {
      least = took < least ? took : least;
      spent += took;
    }
  }
  return least;
}

} // namespace

void planRace(wherry_instance& first, RaceRecord record) {
  wherry_module* rival = rivalOf(*first.module);
  if (!rival)
    return;
  auto winner = DiskCache(record.folder, record.key).contents().read<Winner>(0);
  first.rival = winner == Winner::None ? rival : nullptr;
  if (winner != Winner::Cpu)
    return;
  first.host.log(WHERRY_LOG_INFO, "not using ", first.module->target,
                 ": the CPU was faster when both were timed");
  changeVariant(first, rival);
  closeIdleDrivers(first);
}

wherry_status runRace(wherry_instance& method, RaceRecord record, Report& report) {
  wherry_instance& first = *method.first;
  wherry_module *own = first.module, *rival = first.rival;
  first.rival = nullptr;
  uint64_t onGpu = timeOf(method);
  changeVariant(first, rival);
  uint64_t onCpu = timeOf(method);
  if (onGpu != kNever && onCpu != kNever) {
    first.host.log(WHERRY_LOG_INFO, report.subject, " takes ", onGpu, " ns for ", own->target,
                   ", and ", onCpu, " ns for ", rival->target);
    Winner winner = onCpu < onGpu ? Winner::Cpu : Winner::Gpu;
    if (DiskCache cache(record.folder, record.key); cache.wantsContents())
      cache.save({reinterpret_cast<const char*>(&winner), sizeof winner});
  }
  if (onCpu < onGpu)
    closeIdleDrivers(first);
  else
    changeVariant(first, own);
  wherry_status status = prepareInstance(method, report);
  // Inputs that neither could take have settled nothing.
  if (status != WHERRY_OK && onGpu == kNever && onCpu == kNever) {
    first.rival = rival;
    method.planned = method.prepared = false;
  }
  return status;
}

} // namespace wherry::runtime::gpu
