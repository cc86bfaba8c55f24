// tcp://HOST:PORT, and tracker://HOST:PORT/KEY, which is the same with the address on loan.
#include "remote/network/link.h"
#include "remote/tracker.h"
#include "remote/transports/transport.h"

namespace wherry {
namespace remote {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kTrackerPrefix = "tracker://";

struct TrackerAddress {
  explicit TrackerAddress(std::string_view text)
      : address(Address::parse(text.substr(0, text.find('/')))),
        key(text.find('/') == text.npos ? "" : text.substr(text.find('/') + 1)) {}

  Link dial(const std::optional<Token>& token) const {
    return remote::dial(format("{}{}", kTrackerPrefix, address.text()), address, Service::Tracker,
                        token);
  }

  Address address;
  std::string key;
};

/// The lease lasts while its connection does, which is a little longer than the device's.
class LeasedStream final : public Stream {
public:
  LeasedStream(Connection lease, std::unique_ptr<Stream> device, Address server)
      : lease_(std::move(lease)), device_(std::move(device)), server_(std::move(server)) {}

  size_t read(std::span<std::byte> bytes, Deadline deadline) override {
    return naming([&] { return device_->read(bytes, deadline); });
  }
  size_t write(std::span<const std::byte> bytes, Deadline deadline) override {
    return naming([&] { return device_->write(bytes, deadline); });
  }

private:
  /// The user knows only the key, and needs to know which of its devices is at fault.
  template <typename Transfer>
  size_t naming(const Transfer& transfer) {
    try {
      return transfer();
    } catch (const LinkError& error) {
      throw LinkError(format("{} (the device is {})", error.what(), server_.text()), error.hint());
    }
  }

  Connection lease_;
  std::unique_ptr<Stream> device_;
  Address server_;
};

} // namespace

std::unique_ptr<Stream> openTcp(std::string_view text, const ConnectOptions& options) {
  Address address = Address::parse(text.substr(0, text.size() - text.ends_with('/')));
  std::optional<Token> token = Token::find(options.tokenFile);
  Link link = dial("tcp://" + address.text(), address, Service::Device, token);
  if (options.onProgress)
    options.onProgress(token ? "the server answers, and accepts the token" : "the server answers");
  return link.connection.release();
}

std::unique_ptr<Stream> openTracker(std::string_view text, const ConnectOptions& options) {
  TrackerAddress tracker(text);
  if (tracker.key.empty())
    throw UsageError(format("{}{} names no key", kTrackerPrefix, printable(text)),
                     "write tracker://HOST:PORT/KEY; `wherry devices` lists the keys");
  checkKey(tracker.key);
  std::optional<Token> token = Token::find(options.tokenFile);
  Link link = tracker.dial(token);
  if (options.onProgress)
    options.onProgress("the tracker answers");
  Connection& lease = link.connection;
  auto limit = std::min<std::chrono::milliseconds>(options.timeout.value_or(600s), 24h * 30);
  lease.patience += limit;
  lease.call(Message(Kind::Lease).text(tracker.key).u32(limit.count()));
  Address server = {lease.text(), static_cast<uint16_t>(lease.u32())};
  lease.finish();
  if (!server.isNumeric())
    lease.fail("it gave an address that is not one");
  // Either means the tracker's own machine, which need not be ours.
  if (server.isWildcard() || (server.isLoopback() && !link.peer.isLoopback()))
    server.host = link.peer.host;
  std::string name = format("{} (lent by {})", server.text(), tracker.address.text());
  if (options.onProgress)
    options.onProgress("the tracker lends " + server.text());
  auto device = dial(name, server, Service::Device, token).connection.release();
  return std::make_unique<LeasedStream>(std::move(lease), std::move(device), server);
}

} // namespace remote

std::vector<KeyStatus> listDevices(std::string_view on, const Path& tokenFile) {
  using namespace remote;
  if (!on.starts_with(kTrackerPrefix))
    throw UsageError(format("{} is not a tracker", quote(on)), "write tracker://HOST:PORT");
  TrackerAddress tracker(on.substr(kTrackerPrefix.size()));
  Connection reply = tracker.dial(Token::find(tokenFile)).connection;
  reply.maxBody = 1 << 24;
  reply.call(Message(Kind::List));
  std::vector<KeyStatus> rows;
  for (uint32_t keys = reply.u32(); keys > 0; --keys) {
    KeyStatus row = {printable(reply.text())};
    for (int* count : {&row.free, &row.busy, &row.waiting})
      *count = reply.u32();
    for (uint32_t targets = reply.u32(); targets > 0; --targets)
      row.targets.push_back(printable(reply.text()));
    if (tracker.key.empty() || tracker.key == row.key)
      rows.push_back(std::move(row));
  }
  reply.finish();
  return rows;
}

} // namespace wherry
