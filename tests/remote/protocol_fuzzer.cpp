// A libFuzzer target for everything that decodes the protocol: the device's core, the firmware's
// frames and machine, and the host's Connection.
#include "remote/connection.h"
#include "remote/server/core.h"
#include "remote/server/firmware.h"
#include "remote/server/frame.h"
#include "tests/remote/wayward_module.h"

#include <csetjmp>
#include <cstring>

namespace wherry {
namespace {

using server::Failure;

/// Bounds what a valid request for a billion runs can cost.
constexpr size_t kMaxOutput = 1 << 14;

template <typename T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Reads `input` as kinds, lengths and bodies, and adds the marks that a fuzzer would seldom find.
/// It begins with Hello, a module as handle 1 and a tensor as handle 2.
std::string wellFormed(std::string_view input) {
  std::string stream;
  auto add = [&](uint8_t kind, std::string_view body) {
    append(stream, remote::kStartMark);
    append<uint16_t>(stream, kind);
    append<uint64_t>(stream, body.size());
    append(stream += body, remote::kEndMark);
  };
  add(1, {reinterpret_cast<const char*>(&remote::kProtocolVersion), 4});
  add(2, std::string(remote::kHashBytes, 0));
  add(6, {"\6\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0", 16});
  while (input.size() >= 2) {
    std::string_view body = input.substr(2, static_cast<uint8_t>(input[1]));
    add(input[0], body);
    input.remove_prefix(2 + body.size());
  }
  return stream;
}

struct Bytes final : server::Channel, remote::Stream {
  explicit Bytes(std::string_view input) : input(input) {}

  size_t read(std::span<std::byte> to, Deadline) override {
    size_t count = input.copy(reinterpret_cast<char*>(to.data()), to.size());
    input.remove_prefix(count);
    return count;
  }
  size_t write(std::span<const std::byte> bytes, Deadline) override { return bytes.size(); }

  bool await() override { return !input.empty() && open(); }
  bool read(void* data, size_t bytes) override {
    return read({static_cast<std::byte*>(data), bytes}, kNever) == bytes;
  }
  void write(const void* data, size_t bytes) override {
    output.append(static_cast<const char*>(data), bytes);
  }
  void flush() override {}
  bool open() const override { return output.size() < kMaxOutput; }

  std::string_view input;
  std::string output;
};

/// Its model returns its inputs. All comes from the heap, where the sanitizers see every mistake.
struct EchoMachine final : server::Machine {
  server::Description describe() override { return {}; }
  uint64_t nanoseconds() override { return 0; }
  void* allocate(size_t bytes) override { return bytes < 4096 ? operator new(bytes) : nullptr; }
  void release(void* memory, size_t bytes) override { operator delete(memory, bytes); }
  Failure find(const uint8_t*, void*& model) override { return model = allocate(1), Failure{}; }
  Failure load(const uint8_t*, server::Reader&, void*&) override { return {"no"}; }
  Failure loadPath(server::Reader&, void*&) override { return {"no"}; }
  void unload(void* model) override { release(model, 1); }
  Failure prepare(server::Call& call) override {
    call.outputCount = call.outputs ? call.outputCount : call.inputCount;
    call.layerCount = 1;
    return {};
  }
  Failure run(const server::Call& call, size_t*) override {
    for (uint32_t i = 0; i < call.inputCount && call.afterLayer; ++i)
      call.afterLayer(call.context, i, call.inputs[i].data, call.inputs[i].bytes);
    return {};
  }
  server::View output(const server::Call& call, uint32_t i) override { return call.inputs[i]; }
};

void fuzzCore(std::string_view stream) {
  Bytes channel(stream);
  EchoMachine machine;
  serve(channel, machine);
}

/// Each request in frames of its own, followed by enough polls to fetch a short reply.
std::string framed(std::string_view stream) {
  std::string line;
  uint8_t sequence = 0;
  auto add = [&](server::FrameKind kind, std::string_view payload) {
    auto* data = reinterpret_cast<const uint8_t*>(payload.data());
    auto put = [](void* line, uint8_t byte) { static_cast<std::string*>(line)->push_back(byte); };
    server::encodeFrame({kind, sequence++, 1, data, payload.size()}, put, &line);
  };
  add(server::FrameKind::Open, "");
  while (!stream.empty()) {
    std::string_view request = stream.substr(0, 16 + static_cast<uint8_t>(stream[4]));
    stream.remove_prefix(request.size());
    for (size_t at = 0; at < request.size() + 2 * server::kFramePayload;
         at += server::kFramePayload)
      add(server::FrameKind::Data,
          request.substr(std::min(at, request.size()), server::kFramePayload));
  }
  return line;
}

void fuzzFirmware(std::string_view input) {
  static std::string_view line;
  static std::jmp_buf powerOff;
  static uint8_t memory[4096];
  const uint32_t emptyBuildId[4] = {};
  line = input;
  auto run = [](wherry_call* call) -> int32_t {
    bool misbehaves = *static_cast<const int32_t*>(call->inputs[1]) < 0;
    return misbehaves ? WHERRY_CALL_BAD_VALUE : wherry_run(call);
  };
  wherry_firmware_method method = {wayward_manifest(), wherry_plan, run};
  wherry_firmware firmware = {.methods = &method,
                              .method_count = 1,
                              .build_id_note = emptyBuildId,
                              .memory = memory,
                              .memory_bytes = sizeof memory,
                              .receive = []() -> uint8_t {
                                if (line.empty())
                                  std::longjmp(powerOff, 1);
                                return std::exchange(line, line.substr(1))[0];
                              },
                              .send = [](uint8_t) {}};
  if (setjmp(powerOff) == 0)
    wherry_serve_firmware(&firmware);
}

void fuzzHost(std::string_view stream) {
  remote::Connection from("peer", std::make_unique<Bytes>(stream));
  remote::Connection to("sink", std::make_unique<Bytes>(""));
  try {
    for (int i = 0; i < 3; ++i) {
      from.receive();
      from.forward(to);
    }
    for (;;) {
      remote::Message request(remote::Kind::List);
      from.call(request, [&](remote::Kind) { from.u64(); });
      remote::printable(from.text());
    }
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): every stream ends in one.
  }
}

} // namespace
} // namespace wherry

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wherry;
  if (size == 0)
    return 0;
  std::string_view input(reinterpret_cast<const char*>(data) + 1, size - 1);
  switch (data[0] % 6) {
  case 0: fuzzCore(input); break;
  case 1: fuzzCore(wellFormed(input)); break;
  case 2: fuzzFirmware(input); break;
  case 3: fuzzFirmware(framed(wellFormed(input))); break;
  case 4: fuzzHost(input); break;
  default: fuzzHost(wellFormed(input));
  }
  return 0;
}
