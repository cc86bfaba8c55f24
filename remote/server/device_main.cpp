// wherry-device: the server that runs on a board, on a phone, under an emulator or as a local
// worker.
#include "remote/server/hosted.h"
#include "remote/server/wire.h"
#include "runtime/platform/platform.h"

extern "C" int main(int argc, char** argv) {
  using namespace wherry;
  auto is = [](const char* word, const char* flag) {
    size_t length = server::textLength(word);
    return length == server::textLength(flag) && server::sameBytes(word, flag, length);
  };
  server::HostedOptions options;
  for (int i = 1; i < argc; ++i) {
    if (is(argv[i], "--local")) {
      options.local = true;
    } else if (is(argv[i], "--strict")) {
      options.strict = true;
    } else if (is(argv[i], "--store") && i + 1 < argc) {
      options.store = argv[++i];
    } else if (is(argv[i], "--dsp") && i + 1 < argc) {
      options.dspFolder = argv[++i];
    } else {
      const char* usage =
          "usage: wherry-device [--store FOLDER] [--dsp FOLDER] [--local] [--strict]\n"
          "Speaks Wherry's device protocol on its standard streams.\n";
      platform::write(platform::kStandardError, usage, server::textLength(usage));
      return 2;
    }
  }
  server::serveStandardStreams(options);
}
