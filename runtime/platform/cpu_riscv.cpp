// Linux has listed RISC-V's extensions only since 6.4. Before that, as under older emulators, the
// one way to know is to try an instruction of each and catch the signal.
#if defined(__riscv)
#include "runtime/platform/cpu.h"
#include "runtime/platform/libc.h"
#include "runtime/platform/syscall.h"

namespace wherry::platform {
namespace {

#if defined(__riscv_float_abi_double)
#define WHERRY_FLOAT_ABI "d"
#elif defined(__riscv_float_abi_single)
#define WHERRY_FLOAT_ABI "f"
#else
#define WHERRY_FLOAT_ABI ""
#endif
constexpr bool kWide = __riscv_xlen == 64;
constexpr const char* kRiscvAbi = kWide ? "lp64" WHERRY_FLOAT_ABI : "ilp32" WHERRY_FLOAT_ABI;

constexpr uint64_t letter(char name) { return bit(name - 'a'); }

constexpr FeatureBits kLetters[] = {
    {"m", letter('m')}, {"a", letter('a')}, {"f", letter('f')},
    {"d", letter('d')}, {"c", letter('c')},
};

// The bits are those of RISCV_HWPROBE_KEY_IMA_EXT_0.
constexpr uint64_t kVector = bit(2), kZba = bit(3), kZbb = bit(4), kZbs = bit(5), kZfh = bit(27);
constexpr FeatureBits kExtensions[] = {
    {"v", kVector},      {"zba", kZba},       {"zbb", kZbb},       {"zbs", kZbs},
    {"zbc", bit(7)},     {"zbkb", bit(8)},    {"zvbb", bit(17)},   {"zvkb", bit(19)},
    {"zfh", kZfh},       {"zfhmin", bit(28)}, {"zvfh", bit(30)},   {"zvfhmin", bit(31)},
    {"zfa", bit(32)},    {"zicond", bit(35)}, {"zve32x", bit(37)}, {"zve32f", bit(38)},
    {"zve64x", bit(39)}, {"zve64f", bit(40)}, {"zve64d", bit(41)}, {"zcb", bit(44)},
};

/// Older kernels name an extension without the parts that it contains.
uint64_t withSubsets(uint64_t extensions) {
  constexpr struct {
    uint64_t whole, parts;
  } kSubsets[] = {
      {kVector, uint64_t{31} << 37}, {kZfh, bit(28)}, {bit(30), bit(31)}, {bit(17), bit(19)}};
  for (const auto& subset : kSubsets)
    extensions |= extensions & subset.whole ? subset.parts : 0;
  return extensions;
}

void skipInstruction(int, void*, void* context) {
  // In a ucontext_t, five words and a 128-byte signal mask precede the 16-aligned pc, x1, x2, ...
  constexpr size_t kRegistersAt = (5 * sizeof(long) + 128 + 15) & -16;
  auto* registers = reinterpret_cast<unsigned long*>(static_cast<char*>(context) + kRegistersAt);
  registers[0] += 4;
  registers[11] = 0;
}

/// Whether a four-byte instruction that writes at most a0 runs. Needs skipInstruction in place.
template <uint32_t instruction>
bool runs() {
  register long survived asm("a1") = 1;
  asm volatile(".4byte %1" : "+r"(survived) : "i"(instruction) : "a0", "memory");
  return survived;
}

template <int number>
long readControlRegister() {
  register long value asm("a0");
  asm volatile(".4byte %1" : "=r"(value) : "i"(uint32_t{number} << 20 | 0x2573)); // csrr a0, number
  return value;
}

uint64_t extensionsByTrial() {
  constexpr int kIllegalInstruction = 4, kWithContext = 4, kUnblock = 1, kSetMask = 2;
  struct {
    void (*handler)(int, void*, void*);
    unsigned long flags;
    uint64_t mask;
    uint64_t spare; // QEMU 7 takes this structure to be longer than the kernel does.
  } ours = {skipInstruction, kWithContext, 0}, theirs = {};
  uint64_t unblocked = bit(kIllegalInstruction - 1), blocked = 0;
  if (systemCall(Call::SignalAction, kIllegalInstruction, &ours, &theirs, sizeof blocked) < 0)
    return 0;
  systemCall(Call::SignalMask, kUnblock, &unblocked, &blocked, sizeof blocked);

  uint64_t found = 0;
  found |= runs<0x20A52533>() ? kZba : 0; // sh1add a0, a0, a0
  found |= runs<0x60051513>() ? kZbb : 0; // clz a0, a0
  found |= runs<0x28A51533>() ? kZbs : 0; // bset a0, a0, a0
  found |= runs<0xE4001553>() ? kZfh : 0; // fclass.h a0, f0
  // vsetvli a0, zero, e64, m1, ta, ma. Cores with the incompatible 0.7 draft mark vtype as illegal.
  constexpr int kVtype = 0xC21;
  if (runs<0x0D807557>() && readControlRegister<kVtype>() >= 0)
    found |= kVector;

  systemCall(Call::SignalMask, kSetMask, &blocked, 0, sizeof blocked);
  systemCall(Call::SignalAction, kIllegalInstruction, &theirs, 0, sizeof blocked);
  return found;
}

uint64_t findExtensions(uint64_t letters) {
  struct {
    int64_t key;
    uint64_t value;
  } pair = {4, 0};
  if (systemCall(Call::ProbeHardware, &pair, 1, 0, 0, 0) < 0 || pair.key < 0)
    return withSubsets(extensionsByTrial());
  // The letter is missing when the administrator has turned vectors off for this process.
  constexpr uint64_t kOfVectors =
      kVector | bit(17) | bit(19) | bit(30) | bit(31) | uint64_t{31} << 37;
  bool turnedOff = pair.value & kVector && !(letters & letter('v'));
  return withSubsets(turnedOff ? pair.value & ~kOfVectors : pair.value);
}

void spellRiscvTarget(uint64_t letters, bool vectors, runtime::Text& target) {
  bool general = letters & letter('d') && letters & letter('c');
  if (kWide)
    target.add(general && vectors ? "riscv64-linux-rvv" : "riscv64-linux");
  else
    target.add("triple=riscv32-unknown-linux-gnu");
  if (!kWide || !general) {
    target.add(kWide ? ",arch=rv64i" : ",arch=rv32i");
    for (const FeatureBits& feature : kLetters)
      target.add(letters & feature.bits ? feature.name : "");
    target.add(vectors ? "v" : "");
  }
  if (!runtime::equal(kRiscvAbi, "lp64d"))
    target.add(",abi=", kRiscvAbi);
}

} // namespace

Cpu detectCpu(runtime::Text& features, runtime::Text& target) {
  uint64_t letters = libcAuxiliaryValue(kAuxiliaryCapabilities);
  uint64_t extensions = findExtensions(letters);
  addFeatures(features, letters, kLetters);
  addFeatures(features, extensions, kExtensions);

  constexpr int kVlenb = 0xC22;
  uint32_t vectorBits = extensions & bit(37) ? readControlRegister<kVlenb>() * 8 : 0;
  spellRiscvTarget(letters, extensions & kVector, target);
  if (extensions & kVector && vectorBits > 128)
    target.add(",features=+zvl", vectorBits, "b");
  return {.arch = kWide ? "riscv64" : "riscv32",
          .abi = kRiscvAbi,
          .elfMachine = 243,
          .relativeRelocation = 3,
          .vectorBits = vectorBits};
}

} // namespace wherry::platform
#endif
