// serial:PATH[,baud=N]: a board that runs our firmware.
#include "remote/transports/framed.h"
#include "remote/transports/transport.h"

#include <fcntl.h>
#include <sys/file.h>
#include <termios.h>

#include <cstring>
#include <thread>

namespace wherry::remote {
namespace {

constexpr std::pair<std::string_view, speed_t> kSpeeds[] = {
    {"9600", B9600},       {"19200", B19200},     {"38400", B38400},     {"57600", B57600},
    {"115200", B115200},   {"230400", B230400},   {"460800", B460800},   {"921600", B921600},
    {"1000000", B1000000}, {"2000000", B2000000}, {"3000000", B3000000},
};

speed_t speedOf(std::string_view baud) {
  std::string choices;
  for (auto [name, speed] : kSpeeds) {
    if (name == baud)
      return speed;
    choices += format(" {}", name);
  }
  throw UsageError(format("a serial line cannot run at {} baud", quote(baud)),
                   "use one of" + choices);
}

/// Waits a little, as the last client may be on its way out.
bool lock(const Descriptor& port) {
  for (int attempt = 0; attempt < 50; ++attempt) {
    if (flock(port.get(), LOCK_EX | LOCK_NB) == 0)
      return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return false;
}

} // namespace

std::unique_ptr<Stream> openSerial(std::string_view address, const ConnectOptions& options) {
  constexpr std::string_view kBaud = ",baud=";
  size_t split = address.rfind(kBaud);
  speed_t speed = speedOf(split == address.npos ? "115200" : address.substr(split + kBaud.size()));
  std::string path(address.substr(0, split));
  if (path.empty())
    throw UsageError("serial: needs the path of a serial port", "for example serial:/dev/ttyACM0");

  auto failure = [&](const char* cause, const char* hint) {
    return Error(ErrorKind::Device,
                 format("cannot open the serial port {}: {}", quote(path), cause), hint);
  };
  Descriptor port(open(path.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  if (!port)
    throw failure(std::strerror(errno), errno == EACCES
                                            ? "join the group that owns it, usually dialout"
                                            : "plug the board in, and look in /dev/serial/by-id");
  termios settings;
  if (tcgetattr(port.get(), &settings) != 0)
    throw failure("it is not a terminal", "look in /dev/serial/by-id");
  if (!lock(port))
    throw failure("another program is using it",
                  "wait for it, or share the board through `wherry-server --device`");
  cfmakeraw(&settings);
  cfsetspeed(&settings, speed);
  settings.c_cflag = (settings.c_cflag | CLOCAL | CREAD) & ~(CRTSCTS | CSTOPB);
  settings.c_iflag &= ~(IXOFF | IXANY);
  if (tcsetattr(port.get(), TCSANOW, &settings) != 0)
    throw failure(std::strerror(errno), "try another speed");
  tcflush(port.get(), TCIOFLUSH);
  if (options.onProgress)
    options.onProgress("the serial port opens");
  return frameLine(std::make_unique<DescriptorStream>(std::move(port)), std::chrono::seconds(5));
}

} // namespace wherry::remote
