#include "remote/network/link.h"
#include "remote/tracker.h"
#include "tests/remote/daemon.h"
#include "tests/remote/wayward.h"

#include <future>
#include <map>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class Tracker : public testing::Test {
protected:
  void addServers(int count) {
    for (int i = 0; i < count; ++i)
      servers.push_back(Daemon::server({"--tracker", address, "--key", "pi"}));
    ASSERT_TRUE(shows(servers.size(), 0, 0));
  }

  bool shows(int free, int busy, int waiting) {
    return eventually([&] {
      std::vector<KeyStatus> rows = listDevices(pi, {});
      KeyStatus row = rows.empty() ? KeyStatus() : rows[0];
      return row.free == free && row.busy == busy && row.waiting == waiting;
    });
  }

  std::future<std::string> queue() {
    return std::async(std::launch::async, [&] { return errorOf([&] { Device::connect(pi); }); });
  }

  /// A lease that is held, or waited for, until the connection is dropped.
  Connection ask() {
    Connection lease = dial("tracker", Address::parse(address), Service::Tracker, {}).connection;
    lease.patience = 60s;
    lease.send(Message(Kind::Lease).text("pi").u32(60'000));
    return lease;
  }

  std::unique_ptr<Daemon> tracker = Daemon::tracker();
  std::string address = tracker->address, pi = tracker->key("pi");
  std::vector<std::unique_ptr<Daemon>> servers;
};

TEST_F(Tracker, GrantsInTheOrderOfAsking) {
  addServers(1);
  std::list<Connection> clients;
  for (int i = 0; i < 6; ++i) {
    clients.push_back(ask());
    ASSERT_TRUE(shows(0, 1, i));
  }
  clients.erase(std::next(clients.begin(), 2));
  for (; !clients.empty(); clients.pop_front()) {
    EXPECT_TRUE(shows(0, 1, clients.size() - 1));
    ASSERT_EQ(clients.front().receive(), Kind::Ok);
  }
  EXPECT_TRUE(shows(1, 0, 0));
}

TEST_F(Tracker, LimitsTheWait) {
  addServers(1);
  Device holder = Device::connect(pi);
  EXPECT_ERROR(Device::connect(pi, {.timeout = 100ms}),
               "no device under 'pi' came free within 0.1");
  EXPECT_ERROR(Device::connect(tracker->key("pie"), {.timeout = 100ms}), "the tracker has pi");
  EXPECT_TRUE(shows(0, 1, 0));
  EXPECT_EQ(listDevices("tracker://" + address, {}).size(), 1);
}

TEST_F(Tracker, ALeaseEndsWithItsServer) {
  addServers(1);
  Device holder = Device::connect(pi);
  auto waiter = queue();
  ASSERT_TRUE(shows(0, 1, 1));
  servers[0]->kill();
  EXPECT_ERROR(holder.load(WAYWARD_MODULE), servers[0]->address);
  EXPECT_TRUE(shows(0, 0, 1));
  servers.clear();
  addServers(1);
  EXPECT_EQ(waiter.get(), "no error");
}

TEST_F(Tracker, DoesNotLendABusyDeviceAfterARestart) {
  addServers(1);
  std::optional<Device> holder = Device::connect(pi);
  auto waiter = queue();
  ASSERT_TRUE(shows(0, 1, 1));
  tracker->kill();
  EXPECT_THAT(waiter.get(), HasSubstr(address + ": the other end closed it"));
  EXPECT_TRUE(answersRight(*holder, holder->load(WAYWARD_MODULE)));

  tracker = Daemon::tracker({}, address);
  waiter = queue();
  EXPECT_TRUE(shows(0, 1, 1));
  holder.reset();
  EXPECT_EQ(waiter.get(), "no error");
}

TEST_F(Tracker, RefusesKeysAndAddressesThatAreNotPlainText) {
  auto offer = [&](std::string_view key, std::string_view host) {
    dial("tracker", Address::parse(address), Service::Tracker, {})
        .connection.call(Message(Kind::Register).text(key).text("").text(host).u32(1).u32(0));
  };
  EXPECT_ERROR(offer("pi\x1b[2J", "127.0.0.1"), "cannot be a key");
  EXPECT_ERROR(offer(std::string(65, 'k'), "127.0.0.1"), "cannot be a key");
  EXPECT_ERROR(offer("pi", "not a host"), "numeric address");
  EXPECT_THAT(listDevices("tracker://" + address, {}), testing::IsEmpty());
}

TEST_F(Tracker, AServerWithTheWrongTokenIsNotListed) {
  tracker = Daemon::tracker("sesame");
  auto server = Daemon::server({"--tracker", tracker->address, "--key", "pi"}, "sesamf");
  ASSERT_TRUE(waitFor(server->process->errors.get(), POLLIN, Clock::now() + 10s));
  char said[256] = {};
  EXPECT_GT(read(server->process->errors.get(), said, sizeof said - 1), 0);
  EXPECT_THAT(said, HasSubstr("the token is wrong"));
  EXPECT_THAT(listDevices(tracker->key(""), tracker->tokenFile), testing::IsEmpty());
  EXPECT_ERROR(listDevices(tracker->key(""), {}), "the token is wrong");
}

TEST_F(Tracker, ServesACrowd) {
  constexpr int kServers = 8, kClients = 64, kLeases = 2000;
  addServers(kServers);
  std::map<std::string, std::atomic<int>> holders;
  for (const auto& server : servers)
    holders[server->address] = 0;
  std::atomic<int> asked = 0, right = 0, shared = 0;

  auto client = [&] {
    int granted = 0;
    for (; asked++ < kLeases; ++granted) {
      Connection lease = ask();
      if (lease.receive() != Kind::Ok)
        throw Error(lease.text());
      std::string server = Address{lease.text(), static_cast<uint16_t>(lease.u32())}.text();
      shared += holders.at(server)++ != 0;
      Device device = Device::connect("tcp://" + server);
      right += answersRight(device, device.load(WAYWARD_MODULE));
      --holders.at(server);
    }
    return granted;
  };
  std::vector<std::future<int>> clients(kClients);
  for (auto& thread : clients)
    thread = std::async(std::launch::async, client);
  for (auto& thread : clients)
    EXPECT_GE(thread.get(), kLeases / kClients / 2);
  EXPECT_EQ(right, kLeases);
  EXPECT_EQ(shared, 0);
  EXPECT_TRUE(shows(kServers, 0, 0));
  for (const auto& server : servers)
    EXPECT_THAT(server->children(), testing::IsEmpty());
}

} // namespace
} // namespace wherry::remote
