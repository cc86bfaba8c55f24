#include "tests/runtime/sample.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

namespace wherry {
namespace {

using testing::ElementsAre;

class Instances : public testing::Test {
protected:
  Instances() {
    model.set_input("x", x);
    model.set_input("pick", pick);
  }

  DLTensor describeX() { return {x.data(), {kDLCPU, 0}, 2, dtype_of<float>(), shape, nullptr, 0}; }
  auto running() {
    return [this] { model.run(); };
  }

  Instance model{Module::load(SAMPLE_MODULE), {.threads = 2}};
  std::vector<float> x = {1, 2, 3, 4, 5, 6, 7, 8};
  int64_t shape[2] = {2, 4};
  int32_t pick[1] = {0};
};

TEST_F(Instances, ReadInputsWhereTheyAre) {
  model.run();
  EXPECT_THAT(model.output<float>("y"), ElementsAre(3, 6, 9, 12, 11, 14, 17, 20));
  EXPECT_THAT(model.output<float>(1), ElementsAre(92));
  x[0] = 101;
  model.run();
  EXPECT_THAT(model.output<float>("total"), ElementsAre(292));
}

TEST_F(Instances, FollowSymbolicShapesUpAndDown) {
  for (int64_t rows : {1, 100000, 0, 7}) {
    x.assign(rows * 4, 1);
    model.set_input("x", x, {rows, 4});
    model.run();
    EXPECT_THAT(model.output_shape("y"), ElementsAre(rows, 4));
    EXPECT_THAT(model.output<float>("total"), ElementsAre(18 * rows));
  }
}

TEST_F(Instances, WriteBoundOutputsUntilTheyAreUnbound) {
  std::vector<float> y(8);
  model.bind_output("y", y);
  model.run();
  EXPECT_THAT(y, ElementsAre(3, 6, 9, 12, 11, 14, 17, 20));
  EXPECT_EQ(model.output<float>("y").data(), y.data());

  model.set_input("x", std::span(x).last(4));
  EXPECT_THAT(running(),
              failsWith(WHERRY_ERROR_SHAPE,
                        "'y' has shape [1, 4] for these inputs, but is bound to [2, 4]"));
  model.unbind_output("y");
  model.run();
  EXPECT_THAT(model.output<float>("y"), ElementsAre(11, 14, 17, 20));
  EXPECT_EQ(y[0], 3);
}

TEST_F(Instances, RefuseTensorsThatARunWouldOverwrite) {
  model.bind_output("y", x);
  EXPECT_THAT(running(), failsWith(WHERRY_ERROR_ARGUMENT, "output 'y' overlaps input 'x'"));
  model.unbind_output("y");
  model.run();
  model.set_input("x", model.output<float>("y"));
  EXPECT_THAT(running(), failsWith(WHERRY_ERROR_ARGUMENT, "to feed an output back"));
}

TEST_F(Instances, CheckNamesTypesAndSizes) {
  int64_t integers[8] = {};
  EXPECT_THAT(
      [&] { model.set_input("ima\nge", x); },
      failsWith(WHERRY_ERROR_ARGUMENT, "no input named 'ima\\x0age'\nhint: it has 'x', 'pick'"));
  EXPECT_THAT([&] { model.set_input(2, x); }, failsWith(WHERRY_ERROR_ARGUMENT, "no input 2"));
  EXPECT_THAT([&] { model.set_input("x", integers); },
              failsWith(WHERRY_ERROR_ARGUMENT, "input 'x' must be float32, not int64"));
  EXPECT_THAT(([&] { model.set_input("x", x, {4, 2}); }),
              failsWith(WHERRY_ERROR_SHAPE, "must have shape [n, 4], not [4, 2]"));
  EXPECT_THAT(([&] { model.set_input("x", x, {3, 4}); }),
              failsWith(WHERRY_ERROR_SHAPE, "8 elements"));
  EXPECT_THAT([&] { model.set_input("x", std::span(x).first(7)); },
              failsWith(WHERRY_ERROR_SHAPE, "7 elements"));
  EXPECT_THAT([&] { model.output<float>("y"); }, failsWith(WHERRY_ERROR_ARGUMENT, "no shape yet"));

  model.run();
  EXPECT_THAT(model.output<float>("total"), ElementsAre(92)) << "a refused input changes nothing";
  EXPECT_THAT([&] { model.output<int32_t>("y"); },
              failsWith(WHERRY_ERROR_ARGUMENT, "is float32, not int32"));
  EXPECT_THAT([&] { Instance(model.module()).run(); },
              failsWith(WHERRY_ERROR_ARGUMENT, "input 'x' has not been set"));
}

TEST_F(Instances, CheckWhereElementsLie) {
  DLTensor tensor = describeX();
  auto set = [&] { model.set_input("x", tensor); };
  int64_t strides[] = {1, 2};
  tensor.strides = strides;
  EXPECT_THAT(set, failsWith(WHERRY_ERROR_ARGUMENT, "not dense"));
  tensor = describeX();
  tensor.byte_offset = 2;
  EXPECT_THAT(set, failsWith(WHERRY_ERROR_ARGUMENT, "not aligned"));
  tensor = describeX();
  tensor.device.device_type = kDLCUDA;
  EXPECT_THAT(set, failsWith(WHERRY_ERROR_ARGUMENT, "CPU's memory"));
  tensor = describeX();
  for (int64_t rows : {int64_t{-1}, int64_t{1} << 60}) {
    shape[0] = rows;
    EXPECT_THAT(set, failsWith(WHERRY_ERROR_SHAPE, "impossible shape"));
  }

  shape[0] = 1;
  strides[0] = 99, strides[1] = 1;
  tensor.strides = strides;
  tensor.byte_offset = 4 * sizeof(float);
  set();
  model.run();
  EXPECT_THAT(model.output<float>("y"), ElementsAre(11, 14, 17, 20));
}

TEST_F(Instances, PassOnTheModulesObjectionsAndRecover) {
  shape[0] = 1000001;
  std::vector<float> large(4 * shape[0]);
  model.set_input("x", large);
  EXPECT_THAT(running(), failsWith(WHERRY_ERROR_SHAPE,
                                   "n must be at most 1000000\n  'x' is [1000001, 4], for [n, 4]"));
  model.set_input("x", x);
  pick[0] = 2;
  EXPECT_THAT(running(), failsWith(WHERRY_ERROR_VALUE, "pick must be 0 or 1"));
  pick[0] = 0;
  model.run();
  EXPECT_THAT(model.output<float>("total"), ElementsAre(92));
}

TEST_F(Instances, ShowEachLayerToAnObserver) {
  std::vector<float> seen;
  model.set_observer([&](size_t layer, std::span<const std::byte> result) {
    seen.push_back(layer);
    seen.push_back(reinterpret_cast<const float*>(result.data())[result.size() / 4 - 1]);
    return true;
  });
  model.run();
  EXPECT_THAT(seen, ElementsAre(0, 16, 1, 20));

  model.set_observer([](auto...) { return false; });
  EXPECT_THAT(running(), failsWith(WHERRY_ERROR_STOPPED, "observer"));
  model.set_observer([](auto...) -> bool { throw std::domain_error("mine"); });
  EXPECT_THROW(model.run(), std::domain_error);
  model.set_observer(nullptr);
  EXPECT_NO_THROW(model.run());
}

TEST_F(Instances, ShareAModuleAcrossThreads) {
  std::vector<std::jthread> threads;
  for (int rows = 1; rows <= 4; ++rows)
    threads.emplace_back([&, rows] {
      std::vector<float> ones(400 * rows, 1);
      Instance own(model.module(), {.threads = 2});
      own.set_input("x", ones);
      own.set_input("pick", pick);
      for (int run = 0; run < 100; ++run) {
        own.run();
        ASSERT_EQ(own.output<float>("total")[0], 1800 * rows);
      }
    });
}

/// The runtime imports no allocator, so its only source of memory is the kernel.
void forbidAllocation() {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_brk, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  sock_fprog program = {std::size(filter), filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
    _exit(9);
}

TEST_F(Instances, AllocateOnlyWhenAShapeGrows) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  std::vector<float> other = x, larger(400000);
  model.prepare();
  auto runWithoutMemory = [&] {
    forbidAllocation();
    for (std::span<float> input :
         {std::span(x), std::span(other), std::span(x).first(4), std::span(x)}) {
      model.set_input("x", input);
      model.run();
    }
    model.set_input("x", larger);
    _exit(wherry_instance_run(model.get(), nullptr));
  };
  EXPECT_EXIT(runWithoutMemory(), testing::ExitedWithCode(WHERRY_ERROR_RESOURCES), "");
}

TEST(Options, AreChecked) {
  wherry_module* module = nullptr;
  wherry_instance* instance = nullptr;
  ASSERT_EQ(wherry_module_load(SAMPLE_MODULE, &module, nullptr), WHERRY_OK);
  wherry_instance_options options = {0, 1};
  auto create = [&] { return wherry_instance_create(module, &options, &instance, nullptr); };
  EXPECT_EQ(create(), WHERRY_ERROR_ARGUMENT);
  options = {sizeof options, WHERRY_MAX_THREADS + 1};
  EXPECT_EQ(create(), WHERRY_ERROR_ARGUMENT);
  options.threads = 0;
  ASSERT_EQ(create(), WHERRY_OK);

  wherry_module_release(module);
  wherry_error error;
  EXPECT_EQ(wherry_instance_run(instance, &error), WHERRY_ERROR_ARGUMENT);
  EXPECT_STREQ(error.message, "input 'x' has not been set") << "the instance keeps its module";
  wherry_instance_destroy(instance);
}

} // namespace
} // namespace wherry
