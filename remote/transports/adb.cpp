// adb://[SERIAL], through the user's own adb, so that its keys, its server and ANDROID_SERIAL
// apply.
#include "remote/transports/shell.h"
#include "remote/transports/transport.h"

namespace wherry::remote {

std::unique_ptr<Stream> openAdb(std::string_view serial, const ConnectOptions& options) {
  if (serial.ends_with('/'))
    serial.remove_suffix(1);
  Command command = {"adb"};
  if (!serial.empty())
    command.insert(command.end(), {"-s", std::string(serial)});
  // With no terminal, the shell's streams carry any bytes, and its errors travel apart.
  command.insert(command.end(), {"shell", "-T", "sh"});

  std::string allow = "unlock the device, and allow USB debugging from this computer when it asks";
  std::string rules = "let this user open the device: install android-sdk-platform-tools-common, "
                      "join the group plugdev, and plug it in again";
  std::vector<Symptom> symptoms = {
      {"no devices", false,
       "plug the device in and turn on USB debugging in its developer options, or run `adb connect "
       "HOST:PORT`"},
      {"more than one", false, "name one as adb://SERIAL; `adb devices` lists them"},
      {"' not found", false,
       "`adb devices` lists the serials; one on a network needs `adb connect HOST:PORT` first"},
      {"offline", false, "plug the device in again, or run `adb reconnect offline`"},
      {"insufficient permissions", false, rules},
      {"no permissions", false, rules},
      {"unauthorized", true, allow},
      {"still authorizing", true, allow},
      {"only supports allocating a pty", true, "use a device with Android 7.0 (API 24) or later"},
  };
  return startServerInShell({"adb://" + printable(serial), command, "adb", symptoms,
                             "see whether `adb shell` gives you a shell"},
                            options);
}

} // namespace wherry::remote
