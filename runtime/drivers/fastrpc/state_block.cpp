#include "runtime/drivers/fastrpc/state_block.h"

#include "runtime/drivers/driver.h"

namespace wherry::fastrpc {

using runtime::Report;

wherry_status StateBlock::allocate(const Library& library, runtime::Block& block, Report& report) {
  void* pages = block.capacity <= INT32_MAX
                    ? platform::allocatePages(sizeof(StateBlock) + block.capacity)
                    : nullptr;
  if (!pages)
    return report.outOfMemory(block.capacity);
  auto* made = new (runtime::Storage{pages}) StateBlock(library, block.capacity);
  block = {reinterpret_cast<char*>(made + 1), block.capacity, made};
  return WHERRY_OK;
}

void StateBlock::release() {
  size_t bytes = request_.bytes;
  if (Report quiet(nullptr); domain_.joined()) {
    request_.bytes = 0;
    invoke(0, 0, quiet);
    domain_.leave(/*dead=*/false);
  }
  platform::freePages(this, sizeof *this + bytes);
}

wherry_status StateBlock::transfer(size_t bytes, bool toDevice, Report& report) {
  WHERRY_TRY(ensure(/*needed=*/!toDevice, report));
  return invoke(toDevice ? bytes : 0, toDevice ? 0 : bytes, report);
}

wherry_status StateBlock::ensure(bool needed, Report& report) {
  if (domain_.joined())
    return WHERRY_OK;
  if (needed) {
    report.hint.add("reset the instance, or restore a state that you have saved");
    return report.fail(WHERRY_ERROR_DEVICE_LOST, "the state of ", report.subject,
                       " was lost when the DSP restarted");
  }
  WHERRY_TRY(domain_.join(report));
  request_.address = 0;
  wherry_status status = invoke(0, 0, report);
  if (status != WHERRY_OK)
    domain_.leave(/*dead=*/false);
  return status;
}

wherry_status StateBlock::invoke(size_t inBytes, size_t outBytes, Report& report) {
  Reply reply;
  auto view = [&](size_t bytes) { return bytes ? Argument{{this + 1, bytes}} : Argument{}; };
  Argument arguments[] = {
      {{&request_, sizeof request_}}, view(inBytes), {{&reply, sizeof reply}}, view(outBytes)};
  if (int code = domain_.invoke(kState, arguments, reply)) {
    if (!domain_.unload(0))
      domain_.leave(/*dead=*/true);
    return explain(code, "reach the state on the DSP", report);
  }
  request_.address = reply.address;
  return reply.status == WHERRY_CALL_OK ? WHERRY_OK : outOfDspMemory(reply.size, report);
}

} // namespace wherry::fastrpc
