#include "remote/server/gpus.h"

#include <wherry/runtime.h>

namespace wherry::server {

Failure findGpus(Reader& in, Channel& channel) {
  char api[16] = {};
  uint32_t length = in.u32();
  if (length >= sizeof api || !in.bytes(api, length) || !in.finish())
    return {"the request names no GPU API"};
  constexpr size_t kMost = 16;
  wherry_gpu_info gpus[kMost];
  wherry_gpu_report report;
  size_t count = wherry_find_gpus(api, nullptr, gpus, kMost, &report);
  count = count < kMost ? count : kMost;
  sendMessage(channel, Kind::Ok, [&](Writer& out) {
    out.text(report.text);
    out.u32(count);
    for (size_t at = 0; at < count; ++at) {
      out.text(gpus[at].name);
      out.text(gpus[at].target);
      out.u32(gpus[at].preferred);
    }
  });
  return {};
}

Failure configure(Reader& in, Channel& channel, GpuChoices& choices) {
  GpuChoices asked = {in.u32(), in.u32(), in.u32()};
  if (!in.finish())
    return {"the request lacks a field"};
  choices = asked;
  sendMessage(channel, Kind::Ok, [](Writer& out) { out.u32(0); });
  return {};
}

} // namespace wherry::server
