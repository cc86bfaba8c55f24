#include "remote/transports/framed.h"

#include "base/os/interrupt.h"
#include "remote/server/frame.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <random>
#include <vector>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;
using server::Frame;
using server::FrameKind;

class FramedStream final : public Stream {
public:
  FramedStream(std::unique_ptr<Stream> line, std::chrono::seconds bootLimit)
      : line_(std::move(line)), bootLimit_(bootLimit), session_(std::random_device()() | 1) {}

  size_t read(std::span<std::byte> bytes, Deadline deadline) override {
    open();
    while (received_.empty()) {
      if (!unanswered_)
        post(FrameKind::Data, {});
      if (!settle(deadline) || (received_.empty() && Clock::now() >= deadline))
        return 0;
    }
    size_t count = std::min(bytes.size(), received_.size());
    std::memcpy(bytes.data(), received_.data(), count);
    received_.erase(0, count);
    return count;
  }

  /// Does not wait for its own frame's answer: after a request's last frame that takes as long as
  /// the request does.
  size_t write(std::span<const std::byte> bytes, Deadline deadline) override {
    open();
    if (!settle(deadline))
      return 0;
    bytes = bytes.first(std::min(bytes.size(), server::kFramePayload));
    post(FrameKind::Data, bytes);
    return bytes.size();
  }

  std::string takeLog() override { return line_->takeLog(); }

private:
  void open() {
    if (opened_)
      return;
    post(FrameKind::Open, {});
    if (!settle(Clock::now() + bootLimit_))
      throw LinkError(format("no firmware of ours answered within {} s", bootLimit_.count()),
                      "check the line and its speed, and reset the board; it must run what "
                      "`wherry compile MODEL -t TARGET -o OUT.elf` writes");
    opened_ = true;
  }

  void post(FrameKind kind, std::span<const std::byte> payload) {
    encoded_.clear();
    auto append = [](void* encoded, uint8_t byte) {
      static_cast<std::vector<uint8_t>*>(encoded)->push_back(byte);
    };
    auto* data = reinterpret_cast<const uint8_t*>(payload.data());
    server::encodeFrame({kind, ++sequence_, session_, data, payload.size()}, append, &encoded_);
    unanswered_ = true;
    attempts_ = 0;
    transmit();
  }

  /// Silence may be a lost frame or a busy board, so repeats start soon and then thin out.
  void transmit() {
    sent_ = Clock::now();
    auto pause = std::max<Clock::duration>(3 * roundTrip_, 10ms) * (1 << std::min(attempts_++, 10));
    resend_ = sent_ + std::min<Clock::duration>(pause, opened_ ? 2s : 500ms);
    // A frame that the line will not take whole is one more damaged frame.
    for (auto rest = std::as_bytes(std::span(encoded_)); !rest.empty();) {
      size_t written = line_->write(rest, resend_);
      rest = rest.subspan(written ? written : rest.size());
    }
  }

  /// Waits until the last frame has been answered.
  bool settle(Deadline deadline) {
    while (unanswered_) {
      std::byte block[512];
      size_t got = line_->read(block, std::min(deadline, resend_));
      Frame frame;
      for (size_t i = 0; i < got; ++i)
        if (decoder_.accept(static_cast<uint8_t>(block[i]), frame))
          handle(frame);
      if (unanswered_ && (Clock::now() >= deadline || InterruptScope::interrupted()))
        return false;
      if (unanswered_ && Clock::now() >= resend_)
        transmit();
    }
    return true;
  }

  void handle(const Frame& frame) {
    std::string_view payload(reinterpret_cast<const char*>(frame.payload), frame.bytes);
    // Before our session opens, a fault is an earlier client's, unless asking again brings another.
    if (frame.kind == FrameKind::Fault && !opened_) {
      if (firstFaultAt_.value_or(attempts_) != attempts_)
        throw LinkError(format("the firmware cannot start: {}", printable(payload)),
                        "compile it for the CPU and the board that it runs on, with -t");
      firstFaultAt_ = attempts_;
    }
    if (frame.kind == FrameKind::Fault && opened_)
      throw LinkError(format("the firmware crashed: {}", printable(payload)),
                      "check the board's memory map and stack, and that the CPU is the target's");
    if (frame.session != session_)
      return;
    if (frame.kind == FrameKind::Stranger)
      throw LinkError("the board was reset", "check its power and its watchdog, and try again");
    if (frame.kind != FrameKind::Answer || frame.sequence != sequence_ || !unanswered_)
      return;
    // After a repeat, there is no telling which copy was answered; a slow line shows as a run of
    // frames that all needed one.
    if (attempts_ == 1)
      roundTrip_ += (Clock::now() - sent_ - roundTrip_) / 8;
    else
      roundTrip_ = std::min<Clock::duration>(roundTrip_ * 5 / 4, 500ms);
    received_ += payload;
    unanswered_ = false;
  }

  std::unique_ptr<Stream> line_;
  std::chrono::seconds bootLimit_;
  uint32_t session_;
  uint8_t sequence_ = 0;
  bool opened_ = false, unanswered_ = false;
  std::vector<uint8_t> encoded_;
  int attempts_ = 0;
  std::optional<int> firstFaultAt_;
  Deadline sent_, resend_;
  Clock::duration roundTrip_ = 20ms;
  server::FrameDecoder decoder_;
  std::string received_;
};

} // namespace

std::unique_ptr<Stream> frameLine(std::unique_ptr<Stream> line, std::chrono::seconds bootLimit) {
  return std::make_unique<FramedStream>(std::move(line), bootLimit);
}

} // namespace wherry::remote
