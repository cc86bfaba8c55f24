#include "remote/tracker.h"
#include "tools/command_line.h"

namespace wherry {

void trackerCommand(CommandLine& line) {
  std::string listen = kDefaultTrackerAddress;
  Path tokenFile;
  line.add("--listen HOST:PORT", listen, parse::text(),
           "By default " + listen + "; any address but loopback needs a token");
  line.add("--token-file FILE", tokenFile, parse::path(),
           "The lab's secret; by default $WHERRY_TOKEN");
  line.parse();
  runTracker(listen, tokenFile);
}

} // namespace wherry
