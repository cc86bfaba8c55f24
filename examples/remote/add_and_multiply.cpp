// Computes (a + b) × b on a device. The sum never leaves it, and each step is timed by its clock.
// Run write_models.py first, in the same folder.
#include "base/error.h"
#include "driver/compiler.h"
#include "remote/device.h"

#include <algorithm>

using namespace wherry;

namespace {

constexpr int kSize = 128;

// Small whole numbers, so that every CPU must give exactly the same answer.
float aAt(int row, int column) { return (row + 2 * column) % 5; }
float bAt(int row, int column) { return (3 * row + column) % 7 - 3; }

float dueAt(int row, int column) {
  float sum = 0;
  for (int k = 0; k < kSize; ++k)
    sum += (aAt(row, k) + bAt(row, k)) * bAt(k, column);
  return sum;
}

Tensor matrixOf(float (*at)(int row, int column)) {
  Tensor matrix(DType::F32, {kSize, kSize});
  for (int i = 0; i < kSize * kSize; ++i)
    matrix.data<float>()[i] = at(i / kSize, i % kSize);
  return matrix;
}

DeviceModule compileAndLoad(Device& device, const Path& model) {
  TargetInfo target = driver::describeTarget(device.info().target);
  return device.load(driver::compileCached(model, target, {}, Form::Module).path);
}

void printTime(const char* what, const Timing& timing) {
  fmt::print("{}: {:.1f} µs at best in {} runs\n", what, std::ranges::min(timing.seconds) * 1e6,
             timing.seconds.size());
}

} // namespace

int main(int argc, char** argv) try {
  Device device = Device::connect(argc > 1 ? argv[1] : "local");
  fmt::print("{} is {}\n", device.info().name, device.info().target);
  DeviceModule add = compileAndLoad(device, "add.onnx");
  DeviceModule multiply = compileAndLoad(device, "matmul.onnx");

  auto allocate = [&] { return device.allocate(DType::F32, {kSize, kSize}); };
  DeviceTensor a = allocate(), b = allocate(), sum = allocate(), product = allocate();
  device.write(a, matrixOf(aAt));
  device.write(b, matrixOf(bAt));
  device.run(add, {a, b}, {sum});
  device.run(multiply, {sum, b}, {product});
  if (device.read(product).toDoubles() != matrixOf(dueAt).toDoubles())
    throw Error("the product is wrong");
  fmt::print("the product is right\n");

  TimingOptions timing = {.mostRuns = 200};
  printTime("addition", device.time(add, {a, b}, timing));
  printTime("matrix product", device.time(multiply, {sum, b}, timing));

  for (const DeviceTensor& tensor : {a, b, sum, product})
    device.free(tensor);
} catch (const Error& error) {
  fmt::print(stderr, "{}", error.report());
  return 1;
}
