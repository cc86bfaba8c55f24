// What every GPU driver must do, through the public API. GPU_API names the one to try, and
// GPU_MODULES the folder in which test_drivers.py has compiled these for it:
//
//   turns.so   five products, turn1 to turn5. Each doubles rows of 8, and turns them by one place.
//   mixed.so   two such turns, and between them a sum in float64, which the CPU makes.
//   twice.so   x + x, of any length
//   pick.so    x[i]
//   pair.so    two outputs, of which one is a gather
//   woven.so   rows of 3 from the CPU, joined between two such from the GPU
//   both.so    turns.so, with a variant for the CPU
//   total.so   the sum of every x so far, which is state, with a variant for the CPU
#include "tests/gpu/double.h"

#include <gmock/gmock.h>
#include <wherry/runtime.hpp>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <optional>
#include <thread>

using namespace wherry;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

namespace {
std::atomic<long> heldBlocks, blocksToSpare = -1;
} // namespace

void* realAllocate(size_t bytes) asm("__real__ZN6wherry8platform18allocateSmallPagesEm");
void realFree(void* pages, size_t bytes) asm("__real__ZN6wherry8platform9freePagesEPvm");
void* countedAllocate(size_t bytes) asm("__wrap__ZN6wherry8platform13allocatePagesEm");
void countedFree(void* pages, size_t bytes) asm("__wrap__ZN6wherry8platform9freePagesEPvm");

void* countedAllocate(size_t bytes) {
  void* pages = blocksToSpare-- == 0 ? nullptr : realAllocate(bytes);
  heldBlocks += pages != nullptr;
  return pages;
}

void* countedSmall(size_t bytes) asm("__wrap__ZN6wherry8platform18allocateSmallPagesEm");
void* countedSmall(size_t bytes) { return countedAllocate(bytes); }

void countedFree(void* pages, size_t bytes) {
  heldBlocks -= pages != nullptr;
  realFree(pages, bytes);
}

namespace {
/// Unless they are 0, what the runtime's clock makes a run take, on the GPU and on the CPU.
uint64_t onGpu = 0, onCpu = 0;
} // namespace

uint64_t realClock() asm("__real__ZN6wherry8platform11nanosecondsEv");
uint64_t riggedClock() asm("__wrap__ZN6wherry8platform11nanosecondsEv");
uint64_t riggedClock() {
  static uint64_t now = 0;
  static long waits = 0;
  if (!onGpu)
    return realClock();
  return now += std::exchange(waits, theDouble().waits) == theDouble().waits ? onCpu : onGpu;
}

namespace {

using Floats = std::vector<float>;

/// How an API spells what the tests count and inject.
struct Spelling {
  const char *submit, *launch, *build, *buffer;
  std::vector<const char*> copies;
  int lost, outOfMemory;
  /// Each call that makes an object, and that which frees one.
  std::vector<std::pair<std::string, std::string>> lives;
};

Spelling vulkan() {
  Spelling api{"vkQueueSubmit",
               "vkCmdDispatch",
               "vkCreateComputePipelines",
               "vkCreateBuffer",
               {"vkCmdCopyBuffer"},
               -4,
               -2,
               {{"vkAllocateMemory", "vkFreeMemory"},
                {"vkAllocateCommandBuffers", "vkFreeCommandBuffers"},
                {"vkCreateComputePipelines", "vkDestroyPipeline"}}};
  for (std::string object :
       {"Instance", "Device", "Buffer", "BufferView", "CommandPool", "DescriptorPool",
        "DescriptorSetLayout", "PipelineCache", "PipelineLayout", "QueryPool", "ShaderModule"})
    api.lives.emplace_back("vkCreate" + object, "vkDestroy" + object);
  return api;
}

Spelling openCl() {
  Spelling api{"clFlush",
               "clEnqueueNDRangeKernel",
               "clBuildProgram",
               "clCreateBuffer",
               {"clEnqueueReadBuffer", "clEnqueueWriteBuffer"},
               -5,
               -6,
               {{"clCreateBuffer", "clReleaseMemObject"}}};
  for (std::string object : {"Context", "CommandQueue", "Kernel", "Program", "Event"})
    api.lives.emplace_back("clCreate" + object, "clRelease" + object);
  return api;
}

Floats ramp(size_t count) {
  Floats x(count);
  std::iota(x.begin(), x.end(), 1.0F);
  return x;
}

Floats turned(const Floats& x, int turns) {
  Floats y(x.size());
  for (size_t at = 0; at < x.size(); ++at)
    y[at / 8 * 8 + (at + turns) % 8] = x[at] * static_cast<float>(1 << turns);
  return y;
}

Floats resultOf(Instance& instance, const Floats& x) {
  instance.set_input(0, x);
  instance.run();
  std::span<const float> y = instance.output<float>(0);
  return {y.begin(), y.end()};
}

std::optional<RuntimeError> errorOf(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const RuntimeError& error) {
    return error;
  }
}

testing::Matcher<std::optional<RuntimeError>> Fails(wherry_status status,
                                                    const testing::Matcher<std::string>& text) {
  auto message = [](const RuntimeError& error) { return std::string(error.message()); };
  return testing::Optional(
      AllOf(testing::Property(&RuntimeError::status, status), testing::ResultOf(message, text)));
}

/// The parameter is what the device passes for. No test may leave anything behind.
class Driver : public testing::TestWithParam<const char*> {
protected:
  void SetUp() override {
    const char *name = std::getenv("GPU_API"), *modules = std::getenv("GPU_MODULES");
    ASSERT_TRUE(name && modules) << "test_drivers.py runs this program";
    isVulkan = name == std::string_view("vulkan");
    api = isVulkan ? vulkan() : openCl();
    folder = modules;
    state = {.device = GetParam()};
    onGpu = onCpu = 0;
  }

  void TearDown() override { expectNothingHeld(); }

  void expectNothingHeld() {
    EXPECT_EQ(heldBlocks, 0);
    state.calls["clCreateProgram"] =
        state.calls["clCreateProgramWithSource"] + state.calls["clCreateProgramWithBinary"];
    for (const auto& [make, free] : api.lives)
      EXPECT_EQ(state.calls[make], state.calls[free]) << make;
  }

  Module load(const char* name) const { return Module::load((folder / name).c_str()); }

  static Instance start(const Module& module, InstanceOptions options = {}) {
    options.threads = 1;
    options.gpu_library = DOUBLE_LIBRARY;
    options.cache_folder = options.cache_folder ? options.cache_folder : "";
    return Instance(module, options);
  }

  /// How many more of a call `work` makes.
  long countOf(const std::string& call, const std::function<void()>& work) {
    long before = state.calls[call];
    work();
    return state.calls[call] - before;
  }

  long waitsOf(const std::function<void()>& work) const {
    long before = state.waits;
    work();
    return state.waits - before;
  }

  /// Whether inputs and outputs are copied. OpenCL's APU cannot keep a mapping's address.
  bool copies() const { return state.device == "card" || (state.device == "apu" && !isVulkan); }

  static bool isOnGpu(const Instance& model) {
    return std::string_view(wherry_instance_target(model.get())).find("gpu=") != std::string::npos;
  }

  void inject(const std::string& call, long spared, int code) {
    state.failing = call;
    state.spared = spared;
    state.code = code;
  }

  /// From opening the device to closing it, by way of all that allocates.
  void liveOnce(const InstanceOptions& options = {}) {
    Instance model = start(load("turns.so"), options);
    Buffer buffer(model, 64);
    std::vector<uint64_t> times(5);
    wherry_instance_time_layers(model.get(), times.data(), nullptr);
    EXPECT_EQ(resultOf(model, rows), turned(rows, 5));
  }

  Double& state = theDouble();
  Spelling api;
  bool isVulkan = false;
  std::filesystem::path folder;
  const Floats rows = ramp(24);
};

INSTANTIATE_TEST_SUITE_P(On, Driver, testing::Values("phone", "card", "apu", "unkind"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(Driver, FollowsSizesAsTheyGrowAndShrink) {
  Instance model = start(load("turns.so"));
  for (size_t count : {1, 300, 0, 7})
    EXPECT_EQ(resultOf(model, ramp(8 * count)), turned(ramp(8 * count), 5)) << count;
  EXPECT_EQ(state.misaligned, 0);
}

TEST_P(Driver, PassesTensorsToTheCpuAndBack) {
  Instance model = start(load("mixed.so"));
  for (size_t count : {3, 2})
    EXPECT_EQ(resultOf(model, ramp(8 * count)), [&] {
      Floats between = turned(ramp(8 * count), 1);
      for (float& value : between)
        value += 0.5F;
      return turned(between, 1);
    }());
}

TEST_P(Driver, BuildsUploadsAndRecordsOnce) {
  Module module = load("turns.so");
  Instance first = start(module);
  resultOf(first, rows);
  std::map<std::string, long> before = state.calls;
  long blocks = blocksToSpare;
  Floats other(rows.rbegin(), rows.rend());
  EXPECT_EQ(resultOf(first, other), turned(other, 5));
  EXPECT_EQ(blocksToSpare, blocks);
  for (const char* call : {api.build, api.buffer, "vkCmdDispatch", "vkUpdateDescriptorSets"})
    EXPECT_EQ(state.calls[call], before[call]) << call;

  // A second instance has an arena, its inputs and outputs and a word for faults, and shares the
  // weights.
  Instance second = start(module);
  EXPECT_EQ(resultOf(second, rows), turned(rows, 5));
  EXPECT_EQ(state.calls[api.build], before[api.build]);
  EXPECT_EQ(state.calls[api.buffer] - before[api.buffer], isVulkan && state.device == "card"  ? 6
                                                          : isVulkan && state.device == "apu" ? 4
                                                                                              : 3);
}

TEST_P(Driver, CopiesOnlyWhereMemoryIsApart) {
  Instance model = start(load("turns.so"));
  resultOf(model, rows);
  for (const char* copy : api.copies)
    EXPECT_EQ(countOf(copy, [&] { resultOf(model, rows); }) > 0, copies()) << copy;
}

TEST_P(Driver, ReadsCachedMemoryWhereThereIsAny) {
  Instance model = start(load("mixed.so"));
  bool uncached = false;
  model.set_observer([&](size_t, std::span<const std::byte> result) {
    uncached |= isUncached(result.data());
    return true;
  });
  resultOf(model, rows);
  Buffer buffer(model, 64);
  uncached |= isUncached(buffer.memory<float>().data());
  EXPECT_EQ(uncached, isVulkan && state.device == "phone");
}

TEST_P(Driver, KeepsWhatTheCpuAndTheGpuWriteInOneCacheLine) {
  Instance model = start(load("woven.so"));
  for (float first : {1.0F, 7.0F, 1.0F}) {
    Floats x{first, 2, 3}, due;
    for (float factor : {2.0F, 1.0F, 3.0F})
      for (float value : x)
        due.push_back(2 * (factor * value + (factor == 1 ? 0.5F : 0)));
    EXPECT_EQ(resultOf(model, x), due);
  }
}

TEST_P(Driver, WaitsOnceInARun) {
  Instance turns = start(load("turns.so"), {.gpu_batch_length = 2}), pair = start(load("pair.so"));
  std::vector<int64_t> index{2};
  pair.set_input(1, index);
  for (Instance* model : {&turns, &pair}) {
    resultOf(*model, rows);
    EXPECT_EQ(waitsOf([&] { model->run(); }), 1);
  }
  EXPECT_EQ(pair.output<float>(0)[0], 3);
  EXPECT_EQ(pair.output<float>(1)[23], 48);
}

TEST_P(Driver, KeepsStateOnTheDevice) {
  Instance model = start(load("total.so"));
  EXPECT_EQ(resultOf(model, {1, 2}), (Floats{1, 2}));
  EXPECT_EQ(waitsOf([&] { EXPECT_EQ(resultOf(model, {1, 2}), (Floats{2, 4})); }), 1);
  wherry_instance_reset(model.get());
  for (float runs : {1.0F, 2.0F, 3.0F})
    EXPECT_EQ(resultOf(model, {5, 6}), (Floats{5 * runs, 6 * runs}));
}

TEST_P(Driver, KeepsTheFasterVariantAndRemembersIt) {
  for (bool gpuWins : {false, true}) {
    std::string cache = folder / "races" / GetParam() / std::to_string(gpuWins);
    InstanceOptions options{.gpu_flags = WHERRY_GPU_IF_FASTER, .cache_folder = cache.c_str()};
    onGpu = gpuWins ? 100'000'000 : 300'000'000;
    onCpu = 200'000'000;
    Instance model = start(load("both.so"), options), total = start(load("total.so"), options);
    // A mistake in the first call costs nothing.
    EXPECT_THAT(errorOf([&] { model.run(); }),
                Fails(WHERRY_ERROR_ARGUMENT, HasSubstr("not been set")));
    for (size_t count : {3, 9})
      EXPECT_EQ(resultOf(model, ramp(8 * count)), turned(ramp(8 * count), 5));
    for (float runs : {1.0F, 2.0F})
      EXPECT_EQ(resultOf(total, {5, 6}), (Floats{5 * runs, 6 * runs}));
    EXPECT_EQ(isOnGpu(model), gpuWins);
    EXPECT_EQ(isOnGpu(total), gpuWins);

    onGpu = 400'000'000 - onGpu;
    Instance later = start(load("both.so"), options);
    EXPECT_EQ(isOnGpu(later), gpuWins);
    EXPECT_EQ(resultOf(later, rows), turned(rows, 5));
    EXPECT_EQ(isOnGpu(later), gpuWins);
  }
}

TEST_P(Driver, StaysOnAGpuThatItIsTiedTo) {
  onGpu = 300'000'000;
  onCpu = 200'000'000;
  Instance model = start(load("both.so"), {.gpu_flags = WHERRY_GPU_IF_FASTER});
  Buffer buffer(model, 96);
  EXPECT_EQ(resultOf(model, rows), turned(rows, 5));
  EXPECT_TRUE(isOnGpu(model));
}

TEST_P(Driver, TakesTheCpuWhenTheGpuFailsItsTrialOrItsKernels) {
  Module module = load("both.so");
  Instance model = start(module, {.gpu_flags = WHERRY_GPU_IF_FASTER});
  inject(api.submit, 0, api.lost);
  EXPECT_EQ(resultOf(model, rows), turned(rows, 5));
  EXPECT_FALSE(isOnGpu(model));
  inject(api.build, 0, -3);
  Instance next = start(module);
  EXPECT_EQ(resultOf(next, rows), turned(rows, 5));
  EXPECT_FALSE(isOnGpu(next));
}

TEST_P(Driver, KeepsTensorsOnTheDeviceBetweenInstances) {
  Module module = load("turns.so");
  Instance first = start(module), second = start(module);
  const int64_t shape[] = {3, 8};
  Buffer x(first, 96), between(first, 96), y(second, 96);
  std::ranges::copy(rows, x.memory<float>().begin());
  x.upload();
  first.set_input(0, x.tensor<float>(shape));
  first.bind_output(0, between.tensor<float>(shape));
  second.set_input(0, between.tensor<float>(shape));
  second.bind_output(0, y.tensor<float>(shape));
  first.prepare();
  second.prepare();
  first.run();
  second.run();
  for (const char* copy : api.copies)
    EXPECT_EQ(countOf(copy, [&] { first.run(), second.run(); }), 0);
  y.download();
  EXPECT_THAT(y.memory<float>(), testing::ElementsAreArray(turned(rows, 10)));

  const int64_t tooLong[] = {4, 8};
  EXPECT_THAT(errorOf([&] { first.set_input(0, x.tensor<float>(tooLong)); }),
              Fails(WHERRY_ERROR_ARGUMENT, HasSubstr("nor inside a buffer")));
}

TEST_P(Driver, SubmitsBatchesOfTheLengthAsked) {
  Module module = load("turns.so");
  auto submissions = [&](InstanceOptions options) {
    Instance model = start(module, options);
    resultOf(model, rows);
    return countOf(api.submit, [&] { EXPECT_EQ(resultOf(model, rows), turned(rows, 5)); });
  };
  long ofOneBatch = submissions({});
  EXPECT_EQ(submissions({.gpu_batch_length = 2}), ofOneBatch + 2);
  EXPECT_EQ(submissions({.gpu_flags = WHERRY_GPU_ONE_KERNEL_A_SUBMIT}), ofOneBatch + 4);
}

TEST_P(Driver, SplitsALaunchOfTooManyGroups) {
  Instance model = start(load("twice.so"));
  Floats x = ramp(65536 * 64 + 77), y = resultOf(model, x);
  EXPECT_TRUE(std::ranges::equal(y, x, [](float got, float given) { return got == 2 * given; }));
  EXPECT_GT(state.groups, 65535U);
  EXPECT_LE(state.mostGroups, 65535U);
}

TEST_P(Driver, TimesEachLayerByTheDevicesClock) {
  Instance model = start(load("turns.so"));
  std::vector<uint64_t> times(5);
  ASSERT_EQ(wherry_instance_time_layers(model.get(), times.data(), nullptr), WHERRY_OK);
  auto began = std::chrono::steady_clock::now();
  resultOf(model, ramp(8000));
  std::chrono::nanoseconds whole = std::chrono::steady_clock::now() - began;
  EXPECT_THAT(times, testing::Each(testing::Gt(0U)));
  EXPECT_LT(std::reduce(times.begin(), times.end()), static_cast<uint64_t>(whole.count()));
  EXPECT_EQ(state.calls[isVulkan ? "vkCmdWriteTimestamp" : "clGetEventProfilingInfo"], 10);
}

TEST_P(Driver, ReportsABadIndexAndGoesOn) {
  Instance model = start(load("pick.so"));
  std::vector<int64_t> index{24};
  model.set_input(1, index);
  EXPECT_THAT(errorOf([&] { resultOf(model, rows); }),
              Fails(WHERRY_ERROR_VALUE, HasSubstr("node 'y': an index is out of range")));
  index[0] = (int64_t{1} << 32) + 1;
  EXPECT_THAT(errorOf([&] { model.run(); }), Fails(WHERRY_ERROR_VALUE, HasSubstr("'y'")));
  index[0] = -2;
  EXPECT_EQ(resultOf(model, rows), Floats{23});
}

TEST_P(Driver, ServesThreadsAtOnce) {
  Module module = load("turns.so");
  Instance keeper = start(module);
  auto work = [&](size_t count) {
    Instance model = start(module);
    for (size_t round = 0; round < 20; ++round)
      EXPECT_EQ(resultOf(model, ramp(count * round)), turned(ramp(count * round), 5));
  };
  std::jthread one(work, 8), other(work, 24);
}

TEST_P(Driver, CachesKernelsOnDiskAndRebuildsADamagedCopy) {
  std::filesystem::path cache = folder / "cache" / GetParam();
  auto comesFromCache = [&] {
    state.cachedPrograms = 0;
    Instance model = start(load("turns.so"), {.cache_folder = cache.c_str()});
    EXPECT_EQ(resultOf(model, rows), turned(rows, 5));
    return state.cachedPrograms == 1;
  };
  bool accepts = state.device != "unkind";
  EXPECT_FALSE(comesFromCache());
  EXPECT_EQ(comesFromCache(), accepts);
  for (const auto& file : std::filesystem::directory_iterator(cache))
    std::fstream(file.path()).seekp(-4, std::ios::end) << "torn";
  EXPECT_FALSE(comesFromCache());
  EXPECT_EQ(comesFromCache(), accepts);
  if (state.device != "phone")
    return;
  // A driver may take the entry, and fail only when it makes a kernel of it.
  inject(isVulkan ? api.build : "clCreateKernel", 0, -3);
  comesFromCache();
  EXPECT_EQ(state.failing, "");
  state.release = "v1.r38p1";
  EXPECT_EQ(comesFromCache(), isVulkan);
}

TEST_P(Driver, ALostDeviceNamesWhatWasInFlightAndANewInstanceWorks) {
  Module module = load("turns.so");
  Instance model = start(module, {.gpu_batch_length = 2});
  resultOf(model, rows);
  // On a card, Vulkan submits the input's upload first.
  state.healthy = isVulkan && copies() ? 2 : 1;
  EXPECT_THAT(
      errorOf([&] { model.run(); }),
      Fails(WHERRY_ERROR_DEVICE_LOST, AllOf(HasSubstr("in flight: 'turn3', 'turn4'"),
                                            Not(HasSubstr("turn2")), Not(HasSubstr("turn5")))));
  EXPECT_THAT(errorOf([&] { model.run(); }),
              Fails(WHERRY_ERROR_DEVICE_LOST, HasSubstr("was lost earlier")));
  Instance next = start(module);
  EXPECT_EQ(resultOf(next, rows), turned(rows, 5));
}

TEST_P(Driver, IsValidFromOpeningToClosing) {
  // The layer prints what it finds while the device closes, such as an object that is left.
  testing::internal::CaptureStderr();
  EXPECT_EQ(errorOf([&] { liveOnce({.gpu_flags = WHERRY_GPU_VALIDATE}); }), std::nullopt);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), Not(HasSubstr("Validation")));
}

TEST_P(Driver, WorksAgainAfterRunningOutOfMemory) {
  Instance model = start(load("turns.so"));
  resultOf(model, rows);
  Floats more = ramp(8000);
  inject(api.buffer, 0, api.outOfMemory);
  EXPECT_THAT(errorOf([&] { resultOf(model, more); }),
              Fails(WHERRY_ERROR_RESOURCES, HasSubstr("out of memory on")));
  EXPECT_EQ(resultOf(model, rows), turned(rows, 5));
  EXPECT_EQ(resultOf(model, more), turned(more, 5));
}

// A call that the runtime can do without may fail unnoticed, and then the answer must be right.
TEST_P(Driver, LeaksNothingWhicheverCallFails) {
  liveOnce();
  long noticed = 0;
  for (const auto& [call, count] : std::map(state.fallible)) {
    for (auto [spared, code] : {std::pair(0L, api.outOfMemory), std::pair(count / 2, api.lost),
                                std::pair(count - 1, api.lost)}) {
      SCOPED_TRACE(call + " after " + std::to_string(spared));
      inject(call, spared, code);
      noticed += errorOf([&] { liveOnce(); }).has_value();
      EXPECT_EQ(state.failing, "");
      expectNothingHeld();
    }
  }
  EXPECT_GE(noticed, 24);
}

TEST_P(Driver, LeaksNothingWhicheverAllocationFails) {
  long before = blocksToSpare;
  liveOnce();
  long count = before - blocksToSpare;
  EXPECT_GE(count, 8);
  long noticed = 0;
  for (long spared = 0; spared < count; ++spared) {
    blocksToSpare = spared;
    noticed += errorOf([&] { liveOnce(); }).has_value();
    expectNothingHeld();
  }
  // Without a list of extensions, a device is used as if it had none.
  EXPECT_GE(noticed, count - 2);
}

} // namespace
