#include "remote/tracker.h"
#include "tools/command_line.h"

namespace wherry {

int trackerCommand(CommandLine& line) {
  std::string listen = kDefaultTrackerAddress;
  Path tokenFile;
  line.option("--listen", "HOST:PORT", listen,
              "By default " + listen + "; any address but loopback needs a token");
  line.option("--token-file", "FILE", tokenFile, "The lab's secret; by default $WHERRY_TOKEN");
  line.parse();
  runTracker(listen, tokenFile);
}

} // namespace wherry
