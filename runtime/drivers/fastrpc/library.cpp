#include "runtime/drivers/fastrpc/library.h"

#include "runtime/drivers/fastrpc/lock.h"
#include "runtime/drivers/fastrpc/protocol.h"
#include "runtime/platform/hexagon_version.h"
#include "runtime/platform/platform.h"

namespace wherry::fastrpc {
namespace {

/// Android has the first, and Linux distributions the second.
constexpr const char* kLibraryNames[] = {"libcdsprpc.so", "libcdsprpc.so.1"};

constexpr const char* kUri =
    "file:///" WHERRY_DSP_LIBRARY "?" WHERRY_DSP_ENTRY "&_modver=1.0&_dom=cdsp";

/// FastRPC of 2019 searches its own folders only while ADSP_LIBRARY_PATH is unset.
constexpr const char* kSystemFolders = "/vendor/dsp/cdsp;/vendor/dsp;/vendor/lib/rfsa/adsp;"
                                       "/system/lib/rfsa/adsp;/dsp;/usr/lib/rfsa/adsp;/usr/lib/dsp";

constexpr const char* kUseTheCpu = "compile the model for the device's CPU instead";

/// The name of a function that it lacks, or null.
const char* bindFunctions(void* handle, Library& library) {
  const char* missing = nullptr;
  auto bind = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(platform::findSymbol(handle, name));
    missing = function ? missing : name;
  };
  bind(library.open, "remote_handle64_open");
  bind(library.invoke, "remote_handle64_invoke");
  bind(library.close, "remote_handle64_close");
  bind(library.controlSession, "remote_session_control");
  bind(library.controlHandle, "remote_handle_control");
  bind(library.allocate, "rpcmem_alloc");
  bind(library.free, "rpcmem_free");
  bind(library.getenv, "getenv");
  bind(library.setenv, "setenv");
  return missing;
}

/// Leaves `answer` alone on an older device, whose library or kernel lacks the query.
wherry_status ask(const Library& library, uint32_t attribute, uint32_t& answer,
                  runtime::Report& report) {
  CapabilityRequest request = {kComputeDomain, attribute, 0};
  int code = library.controlHandle(CapabilityRequest::kId, &request, sizeof request);
  if (code == 0)
    answer = request.result;
  else if (code != -1 && (code & 0xFF) != kUnknownRequest && (code & 0xFF) != kUnsupported)
    return explain(code, "ask the DSP what it is", report);
  return WHERRY_OK;
}

bool startsWithFolder(const char* list, const char* folder) {
  for (; *folder && *list == *folder; ++list, ++folder) {
  }
  return !*folder && (!*list || *list == ';');
}

wherry_status putFirst(const Library& library, const char* name, const char* folder,
                       runtime::Report& report) {
  const char* old = library.getenv(name);
  if (old && startsWithFolder(old, folder))
    return WHERRY_OK;
  bool splits = false;
  for (const char* at = folder; *at; ++at)
    splits |= *at == ';';
  char list[4096];
  list[sizeof list - 2] = 0;
  runtime::Text(list).add(folder, ";", old && *old ? old : kSystemFolders);
  if (!splits && !list[sizeof list - 2] && library.setenv(name, list, 1) == 0)
    return WHERRY_OK;
  report.hint.add("use a folder with a short name and no semicolon");
  return report.fail(WHERRY_ERROR_ARGUMENT, "cannot put the folder ", runtime::Quoted{folder},
                     " in ", name);
}

} // namespace

wherry_status openLibrary(Library& library, runtime::Report& report) {
  void* handle = nullptr;
  char why[256];
  for (const char* name : kLibraryNames) {
    const char* cause = nullptr;
    handle = handle ? handle : platform::openLibrary(name, cause);
    if (cause && name == kLibraryNames[0])
      runtime::Text(why).add(cause);
  }
  if (!handle) {
    report.hint.add("run it on a Snapdragon, where an app also names that library in a "
                    "<uses-native-library> element of its manifest; or with --on qemu; or ",
                    "wherry compile MODEL -t ", wherry_this_device()->target);
    return report.fail(WHERRY_ERROR_NO_DEVICE, "this ", wherry_this_device()->arch,
                       " device has no Hexagon DSP, or no libcdsprpc.so to reach it with: ", why);
  }
  if (const char* missing = bindFunctions(handle, library)) {
    report.hint.add("it takes a Snapdragon 855 or later; ", kUseTheCpu);
    return report.fail(WHERRY_ERROR_NO_DEVICE, "this device's libcdsprpc.so is too old: it lacks ",
                       missing);
  }
  // The low byte spells the version in hexadecimal digits.
  uint32_t digits = 0;
  WHERRY_TRY(ask(library, CapabilityRequest::kVersion, digits, report));
  library.version = digits ? (digits >> 4 & 15) * 10 + (digits & 15) : platform::kOldestHexagon;
  if (library.version >= platform::kOldestHexagon)
    return WHERRY_OK;
  report.hint.add(kUseTheCpu);
  return report.fail(WHERRY_ERROR_NO_DEVICE, "this device's DSP is a Hexagon v", library.version,
                     ", and the oldest that runs unsigned code is v", platform::kOldestHexagon);
}

wherry_status addSearchFolder(const Library& library, const char* folder, runtime::Report& report) {
  static uint32_t changing;
  Lock lock(changing);
  // Where the first is set, src/apps_std_imp.c reads it in place of the second.
  if (library.getenv("DSP_LIBRARY_PATH"))
    WHERRY_TRY(putFirst(library, "DSP_LIBRARY_PATH", folder, report));
  return putFirst(library, "ADSP_LIBRARY_PATH", folder, report);
}

wherry_status openHandle(const Library& library, uint64_t& handle, runtime::Report& report) {
  uint32_t hasUnsignedDomains = 1;
  WHERRY_TRY(ask(library, CapabilityRequest::kUnsignedDomains, hasUnsignedDomains, report));
  if (!hasUnsignedDomains) {
    report.hint.add(kUseTheCpu);
    return report.fail(WHERRY_ERROR_DEVICE,
                       "this device's DSP has no unsigned protection domain, so it runs only code "
                       "that the device's maker has signed");
  }
  UnsignedModuleRequest request = {kComputeDomain, 1};
  if (int code = library.controlSession(UnsignedModuleRequest::kId, &request, sizeof request))
    return explain(code, "get an unsigned protection domain on the DSP", report);
  int code = library.open(kUri, &handle);
  return code ? explain(code, "open " WHERRY_DSP_LIBRARY " on the DSP", report) : WHERRY_OK;
}

wherry_status SharedBlock::reserve(const Library& library, uint64_t bytes,
                                   runtime::Report& report) {
  if (data && bytes <= capacity)
    return WHERRY_OK;
  release(library);
  if (bytes <= INT32_MAX)
    data = static_cast<char*>(library.allocate(kSystemHeap, kCachedMemory, bytes ? bytes : 1));
  capacity = data ? bytes : 0;
  if (data)
    return WHERRY_OK;
  report.hint.add("if memory is not short, the system may deny this program /dev/dma_heap or "
                  "/dev/ion; `adb logcat` would say so");
  return report.fail(WHERRY_ERROR_RESOURCES, "cannot get ", bytes,
                     " bytes of memory to share with the DSP, for ", report.subject);
}

void SharedBlock::release(const Library& library) {
  if (data)
    library.free(data);
  *this = {};
}

} // namespace wherry::fastrpc
