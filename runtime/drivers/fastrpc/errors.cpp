// FastRPC's codes, as causes and cures.
#include "runtime/drivers/fastrpc/library.h"
#include "runtime/drivers/fastrpc/protocol.h"

namespace wherry::fastrpc {
namespace {

constexpr const char* kPlaceLibrary =
    "put lib/dsp/" WHERRY_DSP_LIBRARY " of `wherry sdk` in a folder that this program can read, "
    "and give that as the option dsp_folder, or in ADSP_LIBRARY_PATH";
constexpr const char* kRunAgain =
    "run it again, which reconnects; if it keeps happening, `adb logcat` has the cause";
constexpr const char* kGetAccess =
    "check that this user may open /dev/fastrpc-cdsp or /dev/adsprpc-smd; where the device's maker "
    "forbids that, compile the model for the CPU";
constexpr const char* kCloseOthers =
    "close other programs that use the DSP, or use a smaller model";
/// FastRPC logs under the program's own name, so no one tag selects its lines.
constexpr const char* kSeeLog = "`adb logcat` has FastRPC's own account";

struct Explanation {
  Code code;
  const char* cause;
  const char* cure;
};

constexpr Explanation kExplanations[] = {
    {kUnableToLoad, "the DSP did not find the library, or could not load it", kPlaceLibrary},
    {kNoSuchFile, "the DSP did not find the library", kPlaceLibrary},
    {kNoSuchSymbol, "another file has the library's name", kPlaceLibrary},
    {kBadElf, "the library is damaged", kPlaceLibrary},
    {kConnectionRefused, "the system refused this program a domain on the DSP", kGetAccess},
    {kInvalidDevice, "the DSP's device node cannot be opened", kGetAccess},
    {kNoPrivilege, "this program lacks the privilege", kGetAccess},
    {kUnsignedModule, "the DSP wants a signed library",
     "load the model before any other part of the program opens the DSP in a signed domain"},
    {kAlreadyLoaded, "this process already has a signed domain",
     "load the model before any other part of the program opens the DSP in a signed domain"},
    {kUnsupported, "this device does not support that", "compile the model for the CPU"},
    {kUnknownRequest, "this device's FastRPC is too old", "compile the model for the CPU"},
    {kNoMemory, "there is not enough memory", kCloseOthers},
    {kNoSession, "the DSP has no free session", kCloseOthers},
    {kConnectionReset, "the DSP restarted", kRunAgain},
    {kProcessGone, "this program's process on the DSP has ended", kRunAgain},
    {kCpuException, "the code on the DSP crashed", kRunAgain},
    {kBadHandle, "the DSP no longer knows this program", kRunAgain},
    {kRpcFault, "FastRPC itself failed", kSeeLog},
    // inc/fastrpc_internal.h turns the kernel's errors into these too.
    {kBadPermissions, "the system denied a permission", kSeeLog},
    {kNoSuchDevice, "the system cannot reach the DSP", kSeeLog},
    {kExpired, "the DSP timed out, is shutting down or has too many users", kSeeLog},
};

} // namespace

wherry_status explain(int code, const char* attempt, runtime::Report& report) {
  auto bits = static_cast<uint32_t>(code);
  // With the offset, these two numbers are other codes.
  bool raisedOnDsp = bits - kFromDsp < 0x400 && bits != kFromDsp + kProcessGone &&
                     bits != kFromDsp + kConnectionReset;
  Explanation found = {kSuccess, code == -1 ? "the kernel's driver refused" : "it failed", kSeeLog};
  for (const Explanation& row : kExplanations)
    if (row.code == (raisedOnDsp ? bits - kFromDsp : bits))
      found = row;
  char digits[9] = {}, *first = digits + 8;
  for (; bits; bits >>= 4)
    *--first = "0123456789abcdef"[bits & 15];
  report.hint.add(found.cure);
  return report.fail(found.cure == kRunAgain ? WHERRY_ERROR_DEVICE_LOST : WHERRY_ERROR_DEVICE,
                     "cannot ", attempt, ": ", found.cause, " (FastRPC error 0x", first, ")");
}

wherry_status outOfDspMemory(size_t bytes, runtime::Report& report) {
  report.hint.add("close other programs that use the DSP, or use smaller inputs");
  return report.fail(WHERRY_ERROR_RESOURCES, "out of memory: ", report.subject, " needs ", bytes,
                     " bytes on the DSP");
}

} // namespace wherry::fastrpc
