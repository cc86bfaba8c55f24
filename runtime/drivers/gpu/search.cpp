#include "runtime/drivers/gpu/search.h"

#include "runtime/drivers/fastrpc/program.h"
#include "runtime/drivers/gpu/features.h"
#include "runtime/platform/cpu.h"

namespace wherry::runtime::gpu {
namespace {

constexpr const Api* kApis[] = {&kVulkan, &kOpenCl};

/// Null where the system is not Android.
const char* androidRoot() {
  const char* root = platform::kWindows ? nullptr : platform::variable("ANDROID_ROOT");
  return root || !platform::kAndroid ? root : "/system";
}

/// A line of such a list is a library's name, and perhaps the word size that it is for.
bool listsLibrary(const char* folder, const char* name) {
  char path[512], list[8192];
  long file = platform::openToRead(
      Text(path).add(androidRoot(), folder, "/etc/public.libraries.txt").text());
  if (file < 0)
    return false;
  long length = platform::read(file, list, sizeof list - 1);
  platform::close(file);
  list[length < 0 ? 0 : length] = 0;
  const char* otherSize = sizeof(void*) == 8 ? " 32" : " 64";
  for (const char* at = list; *at; ++at) {
    const char* rest = at == list || at[-1] == '\n' ? after(at, name) : nullptr;
    if (rest && static_cast<uint8_t>(*rest) <= ' ' && !after(rest, otherSize))
      return true;
  }
  return false;
}

/// The shell may load any library, but an app only those that the system or the vendor lists.
void explainAccessOfApps(const char* path, Text& log) {
  const char* name = path;
  for (const char* at = path; *at; ++at)
    name = *at == '/' ? at + 1 : name;
  if (listsLibrary("", name))
    log.add("an app may load it");
  else if (listsLibrary("/vendor", name))
    log.add("an app may load it, if its manifest has <uses-native-library android:name=\"", name,
            "\" android:required=\"false\"/>");
  else
    log.add("an app may not load it: no public.libraries.txt lists ", name);
  log.add("\n");
}

/// Android's way to open a vendor's library that the caller's namespace does not reach.
void* openVendorLibrary(const char* name) {
  // RTLD_NOW, as bionic numbers it.
  constexpr int kBindNow = sizeof(void*) == 8 ? 2 : 0;
  const char* ignored = nullptr;
  void* support = platform::openLibrary("libvndksupport.so", ignored);
  auto open = reinterpret_cast<void* (*)(const char*, int)>(
      support ? platform::findSymbol(support, "android_load_sphal_library") : nullptr);
  return open ? open(name, kBindNow) : nullptr;
}

Device* tryLibrary(const Api& api, const char* path, bool validate, Text& log) {
  log.add(path, ": ");
  const char* cause = nullptr;
  void* library = platform::openLibrary(path, cause);
  char whyNot[512];
  if (!library) {
    const char* brief = after(cause, path);
    Text(whyNot).add(brief && after(brief, ": ") ? brief + 2 : cause);
    library = androidRoot() ? openVendorLibrary(path) : nullptr;
  }
  Device* device = library ? api.make() : nullptr;
  if (device) {
    device->api = &api;
    device->validates = validate;
    device->probe(library, validate, log);
    for (size_t at = 0; at < device->foundCount; ++at)
      dropFaultyFeatures(device->found[at]);
  } else {
    log.add(library ? "out of memory" : whyNot);
  }
  if (device && device->foundCount == 0) {
    device->close();
    device = nullptr;
  }
  if (device)
    log.add(device->foundCount, device->foundCount == 1 ? " device" : " devices");
  log.add("\n");
  if (device && androidRoot())
    explainAccessOfApps(path, log);
  return device;
}

} // namespace

const Api* apiOfTarget(const char* target) {
  for (Item item = {}; takeItem(target, item);)
    for (const Api* api : kApis)
      if (const char* value = after(item.begin, "gpu="); value && after(value, api->name))
        return api;
  return nullptr;
}

const char* chosenLibrary(const Api& api, const char* option) {
  return option && *option ? option : platform::variable(api.variable);
}

Device* search(const Api& api, const char* library, bool validate, Text& log) {
  if (library)
    return tryLibrary(api, library, validate, log);
  const char* places = platform::kWindows ? api.onWindows
                       : androidRoot()    ? api.onAndroid
                                          : api.onLinux;
  for (Item place = {}; takeItem(places, place);) {
    char buffer[512];
    Text path(buffer);
    for (const char* at = place.begin; at != place.begin + place.length; ++at)
      *at == '@'   ? path.add(androidRoot())
      : *at == '#' ? path.add(sizeof(void*) == 8 ? "lib64" : "lib")
                   : path.add(Item{at, 1});
    if (Device* device = tryLibrary(api, buffer, validate, log))
      return device;
  }
  return nullptr;
}

size_t preferred(const Device& device) {
  size_t best = 0;
  for (size_t other = 1; other < device.foundCount; ++other)
    best = device.found[other].kind > device.found[best].kind ? other : best;
  return best;
}

} // namespace wherry::runtime::gpu

size_t wherry_find_gpus(const char* api, const char* library, wherry_gpu_info* gpus,
                        size_t capacity, wherry_gpu_report* report) {
  namespace gpu = wherry::runtime::gpu;
  using wherry::runtime::Text;
  Text log = report ? Text(report->text) : Text();
  if (api && wherry::runtime::equal(api, "hexagon")) {
    wherry_gpu_info ignored;
    return wherry::fastrpc::findDsp(gpus && capacity ? *gpus : ignored, log);
  }
  for (const gpu::Api* known : gpu::kApis) {
    if (!api || !wherry::runtime::equal(api, known->name))
      continue;
    gpu::Device* device = gpu::search(*known, gpu::chosenLibrary(*known, library), false, log);
    size_t count = device ? device->foundCount : 0;
    for (size_t at = 0; gpus && at < count && at < capacity; ++at) {
      gpus[at] = {.number = static_cast<uint32_t>(at + 1),
                  .preferred = at == gpu::preferred(*device)};
      Text(gpus[at].name).add(device->found[at].name);
      Text target(gpus[at].target);
      gpu::spell(*known, device->found[at], target);
    }
    if (device)
      device->close();
    return count;
  }
  log.add("the APIs are vulkan and opencl\n");
  return 0;
}
