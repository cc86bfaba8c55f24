// wherry-server: its module store, its faults, and what it does with strangers.
#include "remote/module_hash.h"
#include "remote/network/link.h"
#include "remote/server/sha256.h"
#include "tests/remote/daemon.h"
#include "tests/remote/wayward.h"

#include <sys/socket.h>

#include <csignal>
#include <future>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

Descriptor rawSocket(const Daemon& daemon) {
  return connectTo(Address::parse(daemon.address), daemon.address, "");
}

/// A connection that has got as far as the device's Hello.
Connection session(const Daemon& server) {
  Connection connection =
      dial("server", Address::parse(server.address), Service::Device, {}).connection;
  connection.call(Message(Kind::Hello).u32(kProtocolVersion));
  connection.finish();
  return connection;
}

void sendRaw(Connection& connection, std::string_view bytes) {
  ASSERT_EQ(connection.stream().write(std::as_bytes(std::span(bytes)), kNever), bytes.size());
}

std::string header(Kind kind, uint64_t bodyBytes) {
  return std::string("Wh") + static_cast<char>(kind) + '\0' +
         std::string(reinterpret_cast<const char*>(&bodyBytes), sizeof bodyBytes);
}

/// The text of the Error that is due next.
std::string nextError(Connection& connection) {
  return connection.receive() == Kind::Error ? connection.text() : "no error";
}

bool works(const Daemon& server) {
  Device device = Device::connect(server.tcp(), {.tokenFile = server.tokenFile});
  return answersRight(device, device.load(WAYWARD_MODULE));
}

std::vector<Path> storedFiles(const Daemon& server) {
  std::error_code error;
  std::vector<Path> files;
  for (const Path& file :
       std::filesystem::directory_iterator(server.folder.path() / "received", error))
    if (file.filename() != "index")
      files.push_back(file);
  return files;
}

TEST(Store, SendsAModuleOnlyWhenItIsNew) {
  auto server = Daemon::server();
  auto sent = [&](const Path& file) { return Device::connect(server->tcp()).load(file).sent; };
  std::string bytes(FileContents(WAYWARD_MODULE).text());
  Path copy = server->folder.path() / "copy.so";
  writeFileAtomically(copy, bytes);
  EXPECT_TRUE(sent(WAYWARD_MODULE));
  EXPECT_FALSE(sent(WAYWARD_MODULE));
  EXPECT_FALSE(sent(copy));

  writeFileAtomically(storedFiles(*server).at(0), bytes.substr(0, 100));
  EXPECT_TRUE(sent(copy)) << "the stored copy was damaged";
  writeFileAtomically(copy, bytes + "changed");
  EXPECT_TRUE(sent(copy));
  EXPECT_FALSE(sent(WAYWARD_MODULE));
}

TEST(Store, DropsTheOldestModules) {
  auto server = Daemon::server();
  Device device = Device::connect(server->tcp());
  auto sent = [&](int variant) {
    Path file = server->folder.path() / "variant.so";
    writeFileAtomically(file, format("{}{}", FileContents(WAYWARD_MODULE).text(), variant));
    DeviceModule module = device.load(file);
    device.unload(module);
    return module.sent;
  };
  for (int variant = 0; variant < 260; ++variant)
    ASSERT_TRUE(sent(variant));
  EXPECT_EQ(storedFiles(*server).size(), 256);
  EXPECT_FALSE(sent(4));
  EXPECT_TRUE(sent(3));
}

TEST(Store, KeepsNothingOfAModuleThatIsBadOrCutShort) {
  auto server = Daemon::server();
  Path file = server->folder.path() / "notes.so";
  writeFileAtomically(file, std::string(5000, 'x'));
  EXPECT_ERROR(Device::connect(server->tcp()).load(file), file.string());
  {
    Connection cut = session(*server);
    sendRaw(cut, header(Kind::Load, 1 << 20) + std::string(1000, 'x'));
    EXPECT_TRUE(eventually([&] { return storedFiles(*server).size() == 1; }));
  }
  EXPECT_TRUE(eventually([&] { return server->children().empty(); }));
  EXPECT_THAT(storedFiles(*server), testing::IsEmpty());
}

TEST(Store, TakesNobodysWordForAHash) {
  auto server = Daemon::server();
  FileContents module(WAYWARD_MODULE);
  std::string other = std::string(module.text()) + "other";
  Hash hash = contentHash(module.bytes());
  EXPECT_ERROR(
      session(*server).call(Message(Kind::Load).bytes(hash).bytes(as_bytes(std::span(other)))),
      "does not have the hash");
  EXPECT_THAT(storedFiles(*server), testing::IsEmpty());

  EXPECT_TRUE(Device::connect(server->tcp()).load(WAYWARD_MODULE).sent);
  writeFileAtomically(storedFiles(*server).at(0), other);
  EXPECT_TRUE(Device::connect(server->tcp()).load(WAYWARD_MODULE).sent);
  EXPECT_EQ(FileContents(storedFiles(*server).at(0)).text(), module.text());
}

TEST(Store, HashesAsOpenSslDoes) {
  std::vector<std::byte> bytes;
  for (size_t size = 0; size < 300; bytes.push_back(std::byte(size++ * 37))) {
    Hash hash = contentHash(bytes);
    auto matches = [&](size_t cut) {
      return server::Sha256()
          .add(bytes.data(), cut)
          .add(bytes.data() + cut, size - cut)
          .matches(reinterpret_cast<const uint8_t*>(hash.data()));
    };
    EXPECT_TRUE(matches(0) && matches(size / 3)) << size;
    hash[size % kHashBytes] ^= std::byte{1};
    EXPECT_FALSE(matches(0)) << size;
  }
}

class Faults : public testing::TestWithParam<std::string> {
protected:
  /// Starts a run that never ends, and gives the error that it meets.
  std::future<std::string> spin() {
    device = Device::connect(server->tcp(), {.tokenFile = server->tokenFile, .timeout = 20s});
    DeviceModule module = device->load(WAYWARD_MODULE);
    worker = server->children().at(0);
    return std::async([=, this] {
      return errorOf([&] { device->run(module, waywardInputs(1, WAYWARD_SPIN)); });
    });
  }

  std::unique_ptr<Daemon> server = Daemon::server({}, GetParam());
  std::optional<Device> device;
  int worker = 0;
};

INSTANTIATE_TEST_SUITE_P(, Faults, testing::Values("", "sesame"),
                         [](const auto& test) { return test.param.empty() ? "tcp" : "tls"; });

TEST_P(Faults, AKilledWorkerCostsOneConnection) {
  auto error = spin();
  Device other = Device::connect(server->tcp(), {.tokenFile = server->tokenFile});
  kill(worker, SIGKILL);
  EXPECT_THAT(error.get(), HasSubstr(server->address + ": the worker process was killed"));
  EXPECT_TRUE(answersRight(other, other.load(WAYWARD_MODULE)));
}

TEST_P(Faults, AKilledServerTakesItsWorkers) {
  auto error = spin();
  server->kill();
  EXPECT_THAT(error.get(), HasSubstr(server->address + ": the other end closed it"));
  EXPECT_TRUE(eventually([&] { return !isRunning(worker); }));
  EXPECT_ERROR(Device::connect(server->tcp()), server->address + ": Connection refused");
}

TEST(Strangers, NeedTheToken) {
  auto server = Daemon::server({}, "sesame");
  auto tracker = Daemon::tracker("sesame");
  Path wrong = server->folder.path() / "wrong";
  writeFileAtomically(wrong, "sesamf");
  for (const Path& token : {wrong, Path()}) {
    EXPECT_ERROR(Device::connect(server->tcp(), {.tokenFile = token}), "the token is wrong");
    EXPECT_ERROR(Device::connect(tracker->key("pi"), {.tokenFile = token}), "the token is wrong");
  }
  Connection pushy("server", std::make_unique<DescriptorStream>(rawSocket(*server)));
  FileContents module(WAYWARD_MODULE);
  Message load(Kind::Load);
  EXPECT_ERROR(pushy.call(load.bytes(contentHash(module.bytes())).bytes(module.bytes())), "token");
  EXPECT_THAT(server->children(), testing::IsEmpty());
  EXPECT_THAT(storedFiles(*server), testing::IsEmpty());
  EXPECT_TRUE(works(*server));
}

TEST(Strangers, AClientWithATokenNeverSpeaksInTheClear) {
  auto server = Daemon::server();
  Path token = server->folder.path() / "token";
  writeFileAtomically(token, "sesame");
  EXPECT_ERROR(Device::connect(server->tcp(), {.tokenFile = token}), "does not speak TLS");
}

TEST(Strangers, ATokenFileMayComeFromAnyEditor) {
  auto server = Daemon::server({}, "sesame");
  Path token = server->folder.path() / "saved";
  writeFileAtomically(token, "\xef\xbb\xbfsesame\r\n\r\n");
  EXPECT_NO_THROW(Device::connect(server->tcp(), {.tokenFile = token}));
  writeFileAtomically(token, "\n");
  EXPECT_ERROR(Device::connect(server->tcp(), {.tokenFile = token}), "holds no token");
}

TEST(Strangers, WhoSayNothingDoNotKeepOthersOut) {
  auto server = Daemon::server({}, "sesame");
  std::vector<Descriptor> idle(300);
  for (Descriptor& socket : idle)
    socket = rawSocket(*server);
  EXPECT_TRUE(works(*server));
  EXPECT_TRUE(waitFor(idle[0].get(), POLLRDHUP, Clock::now() + 1s)) << "it should have made way";
}

TEST(Strangers, AreToldWhichProgramTheyReached) {
  EXPECT_ERROR(Device::connect(Daemon::tracker()->tcp()), "is `wherry tracker`");
  EXPECT_ERROR(Device::connect(Daemon::server()->key("pi")), "is `wherry-server`");
}

TEST(Messages, ThatAreOversizedOrForeignEndTheSessionAtOnce) {
  auto server = Daemon::server();
  const std::pair<std::string, const char*> cases[] = {
      {header(Kind::Find, kMaxSmallBody + 1), "larger than the protocol allows"},
      {header(Kind::Load, kMaxModuleBody + 1), "larger than the protocol allows"},
      {header(Kind::Run, UINT64_MAX), "larger than the protocol allows"},
      {header(Kind::Free, 4) + "body" + "oops", "not Wherry's protocol"},
      {"GET / HTTP/1.1\r\n\r\n", "not Wherry's protocol"},
  };
  for (const auto& [bytes, due] : cases) {
    Connection connection = session(*server);
    sendRaw(connection, bytes);
    EXPECT_THAT(nextError(connection), HasSubstr(due));
    EXPECT_ERROR(connection.receive(), "closed it");
  }
  EXPECT_TRUE(works(*server));
}

TEST(Messages, ThatAskTheImpossibleAreRefused) {
  auto server = Daemon::server();
  Connection device = session(*server);
  auto allocate = [&](uint32_t type, const Dims& dims) {
    device.call(
        Message(Kind::Allocate).u32(type).u32(dims.size()).bytes(as_bytes(std::span(dims))));
    return device.u32();
  };
  EXPECT_ERROR(allocate(WHERRY_F32, {-1}), "impossible");
  EXPECT_ERROR(allocate(WHERRY_F32, {1L << 40, 1L << 40}), "impossible");
  EXPECT_ERROR(allocate(WHERRY_F32, Dims(17, 1)), "impossible");
  EXPECT_ERROR(allocate(99, {1}), "impossible");
  EXPECT_ERROR(allocate(WHERRY_F32, {1L << 50}), "too little free memory");
  uint32_t tensor = allocate(WHERRY_U8, {8});
  EXPECT_ERROR(device.call(Message(Kind::Read).u32(tensor).u64(4).u64(5)), "outside");
  EXPECT_ERROR(device.call(Message(Kind::Read).u32(tensor).u64(4).u64(-4)), "outside");
  EXPECT_ERROR(device.call(Message(Kind::Write).u32(tensor).u64(0).u64(8).u32(1)), "lacks a field");
  EXPECT_ERROR(device.call(Message(Kind::Unload).u32(tensor)), "no such module");
  EXPECT_ERROR(device.call(Message(Kind::LoadPath).text(WAYWARD_MODULE)), "not by path");
}

TEST(Messages, OfAnotherVersionAreRefused) {
  auto server = Daemon::server();
  for (uint32_t version : {kProtocolVersion - 1, kProtocolVersion + 1}) {
    Connection client("server", std::make_unique<DescriptorStream>(rawSocket(*server)));
    EXPECT_ERROR(client.call(Message(Kind::Greet).u32(version).u32(1)),
                 format("and the client version {}", version));
    EXPECT_ERROR(session(*server).call(Message(Kind::Hello).u32(version)), "another version");
  }
  EXPECT_ERROR(session(*server).call(Message(static_cast<Kind>(31))), "does not know");
}

TEST(Errors, SayWhatIsToBlame) {
  auto kindOf = [](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      return error.kind();
    }
    return ErrorKind::Failure;
  };
  auto server = Daemon::server();
  auto front = Daemon::server({"--device", server->tcp()});
  Path notes = server->folder.path() / "notes.so";
  writeFileAtomically(notes, std::string(5000, 'x'));
  for (const std::string& on : {std::string("local"), server->tcp(), front->tcp()}) {
    Device device = Device::connect(on);
    DeviceModule module = device.load(WAYWARD_MODULE);
    std::vector<Tensor> inputs = waywardInputs(1, WAYWARD_SPIN);
    inputs[0] = Tensor(DType::U8, {3});
    EXPECT_EQ(kindOf([&] { device.load(notes); }), ErrorKind::Module) << on;
    EXPECT_EQ(kindOf([&] { device.run(module, inputs); }), ErrorKind::Input) << on;
    EXPECT_EQ(kindOf([&] { device.run({module.handle + 1}, inputs); }), ErrorKind::Device) << on;
  }
  server->kill();
  EXPECT_EQ(kindOf([&] { Device::connect(server->tcp()); }), ErrorKind::Device);
}

TEST(Address, ReadsAndWritesBothFamilies) {
  for (const char* text : {"127.0.0.1:9090", "[::1]:1", "board.local:65535"})
    EXPECT_EQ(Address::parse(text).text(), text);
  for (const char* text : {"", "9090", "pi", "pi:", ":1", "pi:65536", "pi:-1", "::1:2", "a b:1"})
    EXPECT_THROW(Address::parse(text), UsageError) << text;
}

} // namespace
} // namespace wherry::remote
