// A TCG plugin that counts a guest's instructions. No package ships QEMU's plugin header, so the
// few calls that this makes are declared here.
#include "remote/transports/count_page.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern "C" {
struct Block;
using Executed = void (*)(unsigned cpu, void* data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*translated)(uint64_t id, Block*));
void qemu_plugin_register_vcpu_tb_exec_cb(Block*, Executed, int flags, void* data);
size_t qemu_plugin_tb_n_insns(const Block*);
uint64_t qemu_plugin_tb_vaddr(const Block*);
// QEMU 9 dropped this when it went to version 2 of the interface.
[[gnu::weak]] void qemu_plugin_register_vcpu_tb_exec_inline(Block*, int operation, void* counter,
                                                            uint64_t amount);
}

int qemu_plugin_version = qemu_plugin_register_vcpu_tb_exec_inline ? 1 : 2;

namespace {

constexpr int kReadsNoRegisters = 0, kAdd = 0;

wherry::remote::CountPage* page;

void passedMark(unsigned, void*) {
  page->atMarkBefore = page->atLastMark;
  page->atLastMark = page->total;
}

void executed(unsigned, void* count) { page->total += reinterpret_cast<uintptr_t>(count); }

void translated(uint64_t, Block* block) {
  size_t count = qemu_plugin_tb_n_insns(block);
  if (qemu_plugin_register_vcpu_tb_exec_inline)
    qemu_plugin_register_vcpu_tb_exec_inline(block, kAdd, &page->total, count);
  else
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, kReadsNoRegisters,
                                         reinterpret_cast<void*>(count));
  // A Thumb function's address has its low bit set, and a 32-bit guest's may be sign-extended.
  uint64_t address = qemu_plugin_tb_vaddr(block);
  if (page->mark >> 32 == 0 && address >> 32 == UINT32_MAX)
    address &= UINT32_MAX;
  if (page->mark != 0 && (address | 1) == (page->mark | 1))
    qemu_plugin_register_vcpu_tb_exec_cb(block, passedMark, kReadsNoRegisters, nullptr);
}

} // namespace

/// The one argument is page=PATH.
extern "C" int qemu_plugin_install(uint64_t id, const void*, int argc, char** argv) {
  int file = argc == 1 && strncmp(argv[0], "page=", 5) == 0 ? open(argv[0] + 5, O_RDWR) : -1;
  if (file < 0)
    return -1;
  void* mapping = mmap(nullptr, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapping == MAP_FAILED)
    return -1;
  page = static_cast<wherry::remote::CountPage*>(mapping);
  qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
  return 0;
}
