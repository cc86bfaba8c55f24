// What the device protocol costs over a bare TCP socket on loopback, without TLS. The two take
// turns in one run, and each figure is the median of its turns.
//
//   remote_bench MODULE.so      a tiny module; its symbolic sizes are set to 1
#include "base/error.h"
#include "base/os/process.h"
#include "remote/device.h"
#include "remote/network/socket.h"
#include "runtime/platform/platform.h"

#include <sys/socket.h>
#include <unistd.h>
#include <wherry/runtime.h>

#include <algorithm>
#include <cstring>
#include <thread>

namespace wherry {
namespace {

using namespace std::chrono_literals;

constexpr int kTurns = 21, kCallsInTurn = 2000;
constexpr int64_t kLargeBytes = 64 << 20;

/// Blocking calls on one thread at each end, and nothing else.
class BareSocket {
public:
  BareSocket() {
    Descriptor listener = remote::bindTo({"127.0.0.1", 0});
    listen(listener.get(), 1);
    near_ = remote::connectTo(remote::localAddress(listener.get()), "the bare socket", "");
    setBlocking(near_.get(), true);
    far_ = remote::acceptFrom(listener.get());
  }

  /// Seconds for each of `count` exchanges of these many bytes each way.
  double exchange(size_t out, size_t back, int count) {
    std::thread peer([&] {
      for (int i = 0; i <= count; ++i) {
        receive(far_, theirs_, out);
        send(far_.get(), theirs_, back, 0);
      }
    });
    Deadline start;
    for (int i = 0; i <= count; ++i) {
      if (i == 1)
        start = Clock::now();
      send(near_.get(), ours_, out, 0);
      receive(near_, ours_, back);
    }
    std::chrono::duration<double> spent = Clock::now() - start;
    peer.join();
    return spent.count() / count;
  }

private:
  static void receive(const Descriptor& socket, char* to, size_t bytes) {
    for (ssize_t got; bytes > 0 && (got = recv(socket.get(), to, bytes, 0)) > 0; bytes -= got)
      to += got;
  }

  /// In huge pages, as the server's tensors are.
  static char* buffer() {
    return static_cast<char*>(std::memset(platform::allocatePages(kLargeBytes), 1, kLargeBytes));
  }

  Descriptor near_, far_;
  char *ours_ = buffer(), *theirs_ = buffer();
};

template <typename Action>
double secondsFor(int count, const Action& action) {
  action();
  Deadline start = Clock::now();
  for (int i = 0; i < count; ++i)
    action();
  return std::chrono::duration<double>(Clock::now() - start).count() / count;
}

template <typename Bare, typename Ours>
std::pair<double, double> medians(const Bare& bare, const Ours& ours) {
  std::vector<double> bares(kTurns), ourTimes(kTurns);
  for (int turn = 0; turn < kTurns; ++turn) {
    bares[turn] = bare();
    ourTimes[turn] = ours();
  }
  std::sort(bares.begin(), bares.end());
  std::sort(ourTimes.begin(), ourTimes.end());
  return {bares[kTurns / 2], ourTimes[kTurns / 2]};
}

std::vector<Tensor> zeroInputs(const char* file) {
  wherry_module* module;
  wherry_error error;
  if (wherry_module_load(file, &module, &error) != WHERRY_OK)
    throw Error(error.message, error.hint);
  std::vector<Tensor> inputs;
  while (const wherry_tensor_info* input = wherry_module_input(module, inputs.size())) {
    Dims dims(input->shape, input->shape + input->ndim);
    std::replace(dims.begin(), dims.end(), -1, 1);
    inputs.emplace_back(input->dtype.code == kDLFloat ? DType::F32 : DType::I32, dims);
  }
  wherry_module_release(module);
  return inputs;
}

void compare(const char* file) {
  TemporaryFolder cache;
  setenv("WHERRY_CACHE", cache.path().c_str(), 1);
  unsetenv("WHERRY_TOKEN");
  Process server({installRoot() / "bin/wherry-server", "--listen", "127.0.0.1:0"});
  char line[128] = {};
  waitFor(server.output.get(), POLLIN, Clock::now() + 10s);
  std::string said(line, std::max<ssize_t>(1, read(server.output.get(), line, sizeof line)) - 1);
  Device device = Device::connect("tcp://" + said.substr(said.rfind(' ') + 1));
  DeviceModule module = device.load(file);
  std::vector<Tensor> inputs = zeroInputs(file);
  BareSocket bare;

  fmt::print("| what | bare socket | Wherry | ratio |\n| --- | --- | --- | --- |\n");
  auto [trip, call] =
      medians([&] { return bare.exchange(1, 1, kCallsInTurn); },
              [&] { return secondsFor(kCallsInTurn, [&] { device.run(module, inputs); }); });
  fmt::print("| a call, with its inputs and outputs | {:.1f} µs | {:.1f} µs | {:.2f}× the time |\n",
             trip * 1e6, call * 1e6, call / trip);

  Tensor large(DType::U8, {kLargeBytes});
  DeviceTensor there = device.allocate(large.type(), large.dims());
  auto row = [&](const char* what, size_t out, size_t back, const auto& action) {
    auto [plain, ours] =
        medians([&] { return bare.exchange(out, back, 2); }, [&] { return secondsFor(2, action); });
    fmt::print("| {} | {:.2f} GB/s | {:.2f} GB/s | {:.2f}× the speed |\n", what,
               kLargeBytes / plain / 1e9, kLargeBytes / ours / 1e9, plain / ours);
  };
  row("writing 64 MiB", kLargeBytes, 1, [&] { device.write(there, large); });
  row("reading 64 MiB", 1, kLargeBytes, [&] { device.read(there, large); });
  row("reading 64 MiB into a new tensor", 1, kLargeBytes, [&] { device.read(there); });
}

} // namespace
} // namespace wherry

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: remote_bench MODULE.so\n");
    return 2;
  }
  try {
    wherry::compare(argv[1]);
  } catch (const wherry::Error& error) {
    fmt::print(stderr, "{}", error.report());
    return 1;
  }
}
