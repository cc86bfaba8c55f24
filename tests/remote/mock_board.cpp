#include "tests/remote/mock_board.h"

#include "remote/server/firmware.h"
#include "tests/remote/wayward_module.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

namespace wherry {
namespace {

struct BuildIdNote {
  Elf32_Nhdr header = {4, 8, NT_GNU_BUILD_ID};
  char owner[4] = "GNU";
  uint64_t id = 0x0123456789abcdef;
};

// The child's state, since the firmware's callbacks take no context.
int line, period;
uint64_t seed = 1;

enum Damage { kNone, kDrop, kChange, kDouble };

Damage nextDamage() {
  seed = seed * 6364136223846793005 + 1442695040888963407;
  uint32_t draw = seed >> 33;
  return period && draw % period == 0 ? static_cast<Damage>(1 + draw / period % 3) : kNone;
}

uint8_t receiveByte() {
  static uint8_t byte;
  Damage damage = nextDamage();
  for (int reads = damage == kDouble ? 0 : damage == kDrop ? 2 : 1; reads > 0; --reads)
    if (read(line, &byte, 1) != 1)
      _exit(1);
  return damage == kChange ? byte ^ 0x10 : byte;
}

void sendByte(uint8_t byte) {
  Damage damage = nextDamage();
  uint8_t bytes[] = {static_cast<uint8_t>(damage == kChange ? byte ^ 0x10 : byte), byte};
  if (write(line, bytes, damage == kDouble ? 2 : damage == kDrop ? 0 : 1) < 0)
    _exit(1);
}

[[noreturn]] void boot(size_t memoryBytes) {
  signal(SIGSEGV, [](int) {
    wherry_report_fault(sendByte, "store to 0x10");
    _exit(1);
  });
  for (char c : std::string_view("Boot ROM v1.0 ~~ }\r\n"))
    sendByte(c);
  BuildIdNote note;
  wherry_firmware_method method = {wayward_manifest(), wherry_plan, wherry_run};
  wherry_firmware firmware = {
      .methods = &method,
      .method_count = 1,
      .build_id_note = &note,
      .memory =
          mmap(nullptr, memoryBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      .memory_bytes = memoryBytes,
      .receive = receiveByte,
      .send = sendByte,
      .nanoseconds = []() -> uint64_t { return Clock::now().time_since_epoch().count(); }};
  wherry_serve_firmware(&firmware);
}

} // namespace

MockBoard::MockBoard(int noisePeriod, size_t memoryBytes)
    : noisePeriod_(noisePeriod), memoryBytes_(memoryBytes),
      master_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
  unlockpt(master_.get());
  port_ = ptsname(master_.get());
  // Held open so that the board sees no hang-up between clients, as on a real line.
  slave_ = Descriptor(open(port_.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios settings;
  tcgetattr(slave_.get(), &settings);
  cfmakeraw(&settings);
  tcsetattr(slave_.get(), TCSANOW, &settings);
  reset();
}

void MockBoard::stop() {
  if (child_ < 0)
    return;
  kill(child_, SIGKILL);
  waitpid(std::exchange(child_, -1), nullptr, 0);
}

void MockBoard::reset() {
  stop();
  child_ = fork();
  if (child_ != 0)
    return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A copy of a client's descriptor would keep that client's lock on the port.
  line = dup2(master_.get(), 3);
  closefrom(4);
  period = noisePeriod_;
  boot(memoryBytes_);
}

Path MockBoard::image(bool same) const {
  struct {
    Elf32_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32},
                         .e_type = ET_EXEC,
                         .e_shoff = sizeof(Elf32_Ehdr),
                         .e_shnum = 1};
    Elf32_Shdr section = {.sh_type = SHT_NOTE, .sh_offset = 96, .sh_size = sizeof(BuildIdNote)};
    uint32_t padding = 0;
    BuildIdNote note;
  } file;
  static_assert(sizeof file == 96 + sizeof(BuildIdNote));
  file.note.id += !same;
  Path path = folder_.path() / (same ? "flashed.elf" : "other.elf");
  writeFileAtomically(path, {reinterpret_cast<const char*>(&file), sizeof file});
  return path;
}

} // namespace wherry
