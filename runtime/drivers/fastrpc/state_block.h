// A block of a state, in the DSP's own memory. A run passes only its address.
#pragma once

#include "runtime/drivers/fastrpc/domain.h"
#include "runtime/state.h"

namespace wherry::fastrpc {

/// Lies just before the CPU's view of the block, whose pages are touched only to save or restore.
/// It has a share of the domain, so only a restart of the DSP loses what it holds.
class alignas(kTensorAlign) StateBlock {
public:
  static wherry_status allocate(const Library& library, runtime::Block& block,
                                runtime::Report& report);
  static StateBlock& of(const void* data) {
    return const_cast<StateBlock*>(static_cast<const StateBlock*>(data))[-1];
  }
  void release();

  wherry_status transfer(size_t bytes, bool toDevice, runtime::Report& report);
  /// After a restart, it gets new memory, or fails if what it held is `needed`.
  wherry_status ensure(bool needed, runtime::Report& report);
  uint32_t address() const { return request_.address; }

private:
  StateBlock(const Library& library, uint32_t bytes) : domain_(library), request_{0, bytes} {}

  wherry_status invoke(size_t inBytes, size_t outBytes, runtime::Report& report);

  DomainShare domain_;
  StateRequest request_;
};

} // namespace wherry::fastrpc
