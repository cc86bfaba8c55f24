// The program in a firmware image: it readies memory, finds a line to the host, and serves the
// model that is linked beside it. It is compiled to bitcode that suits any CPU, so whatever depends
// on the CPU or the board comes from the board's sources and from the linker script.
#include "remote/server/firmware.h"

extern "C" {

// From the board's start-up code.
intptr_t wherry_board_semihost(intptr_t operation, const void* block);
uint32_t* wherry_board_stack_pointer();
[[noreturn]] void wherry_board_restart();
[[gnu::weak]] uint64_t wherry_board_cycles();

// From its serial driver, if it has one. wherry_board_get is negative while no byte is waiting.
[[gnu::weak]] void wherry_board_open();
[[gnu::weak]] int wherry_board_get();
[[gnu::weak]] void wherry_board_put(int byte);

// From the compiler.
extern const struct {
  uint64_t clockAddress, clockHertz, semihosting;
} wherry_board;
extern uint32_t wherry_stack_bottom[], wherry_data_start[], wherry_data_end[], wherry_bss_end[];
extern const uint32_t wherry_data_image[], wherry_build_id[];
extern const wherry_firmware_method wherry_methods[];
extern const size_t wherry_method_count;
extern char wherry_memory_start[], wherry_memory_end[];

} // extern "C"

namespace {

/// The host's standard streams, through an emulator or a debugger.
class Semihosting {
public:
  bool isOpen() const { return open_; }

  void open() {
    input_ = call(kOpen, address(":tt"), /*"r"*/ 0, 3);
    output_ = input_ < 0 ? -1 : call(kOpen, address(":tt"), /*"w"*/ 4, 3);
    open_ = output_ >= 0;
  }

  void close() { open_ = false; }

  /// Negative if there is no byte yet.
  int get() {
    if (next_ == received_) {
      flush();
      intptr_t unread = call(kRead, input_, address(in_), sizeof in_);
      next_ = 0;
      received_ = unread < 0 ? 0 : sizeof in_ - unread;
      // The input has ended, or the emulator also reads it for the serial line and has made it
      // non-blocking. QEMU answers both alike.
      if (received_ == 0 && !wherry_board_get)
        exit(0);
      open_ = received_ > 0;
    }
    return next_ < received_ ? in_[next_++] : -1;
  }

  bool isDrained() const { return next_ == received_; }

  void put(uint8_t byte) {
    out_[pending_++] = byte;
    if (pending_ == sizeof out_)
      flush();
  }

  void flush() {
    for (size_t left = pending_; left > 0 && left <= pending_;)
      left = call(kWrite, output_, address(out_ + pending_ - left), left);
    pending_ = 0;
  }

  void exit(int status) {
    flush();
    call(kExit, kApplicationExit, status);
  }

private:
  enum { kOpen = 0x01, kWrite = 0x05, kRead = 0x06, kExit = 0x20 };
  static constexpr intptr_t kApplicationExit = 0x20026;

  static intptr_t address(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }
  static intptr_t call(intptr_t operation, intptr_t a = 0, intptr_t b = 0, intptr_t c = 0) {
    const intptr_t block[] = {a, b, c};
    return wherry_board_semihost(operation, block);
  }

  bool open_;
  intptr_t input_, output_;
  size_t next_, received_, pending_;
  uint8_t in_[128], out_[128];
};

Semihosting host;

/// One image serves both ways: by semihosting where that answers, until the serial line speaks.
uint8_t receive() {
  for (;;) {
    if (int byte = wherry_board_get && host.isDrained() ? wherry_board_get() : -1; byte >= 0) {
      if (host.isOpen())
        host.flush();
      host.close();
      return byte;
    }
    if (int byte = host.isOpen() ? host.get() : -1; byte >= 0)
      return byte;
  }
}

void send(uint8_t byte) {
  if (host.isOpen())
    host.put(byte);
  else if (wherry_board_put)
    wherry_board_put(byte);
}

/// Right as long as the counter does not go all the way round between two readings.
uint64_t nanoseconds() {
  static uint64_t ticks;
  ticks += *reinterpret_cast<volatile uint32_t*>(wherry_board.clockAddress) -
           static_cast<uint32_t>(ticks);
  constexpr uint64_t kBillion = 1'000'000'000;
  uint64_t hertz = wherry_board.clockHertz;
  return ticks / hertz * kBillion + ticks % hertz * kBillion / hertz;
}

/// Paints the free stack, and afterwards looks for the deepest word that has changed.
int32_t runMeasuringStack(wherry_entry run, wherry_call* call, size_t* bytes) {
  constexpr uint32_t kPaint = 0xC5AC5AC5;
  volatile uint32_t* top = wherry_board_stack_pointer();
  volatile uint32_t* word = wherry_stack_bottom;
  for (; word < top; ++word)
    *word = kPaint;
  int32_t status = run(call);
  for (word = wherry_stack_bottom; word < top && *word == kPaint;)
    ++word;
  *bytes = (top - word) * sizeof *word;
  return status;
}

[[noreturn]] void refuseEveryone(const char* cause) {
  for (;;) {
    receive();
    wherry_report_fault(send, cause);
  }
}

void readyMemory() {
  const uint32_t* from = wherry_data_image;
  for (volatile uint32_t* to = wherry_data_start; to < wherry_bss_end; ++to)
    *to = to < wherry_data_end ? *from++ : 0;
  asm volatile("" ::: "memory");
}

} // namespace

/// `lack` is what the start-up code found missing from the CPU: 1 the FPU, 2 vectors, 0 nothing.
extern "C" [[noreturn]] void wherry_firmware_main(int lack) {
  readyMemory();
  if (wherry_board_open)
    wherry_board_open();
  if (wherry_board.semihosting)
    host.open();
  if (lack)
    refuseEveryone(lack == 1 ? "its CPU lacks the FPU that -t promised"
                             : "its CPU lacks vector registers as long as -t promised");
  const wherry_firmware firmware = {
      .methods = wherry_methods,
      .method_count = wherry_method_count,
      .build_id_note = wherry_build_id,
      .memory = wherry_memory_start,
      .memory_bytes = static_cast<size_t>(wherry_memory_end - wherry_memory_start),
      .receive = receive,
      .send = send,
      .nanoseconds = wherry_board.clockHertz ? nanoseconds : nullptr,
      .run_measuring_stack = runMeasuringStack,
      .cycles = wherry_board_cycles};
  wherry_serve_firmware(&firmware);
}

/// `cause` is the exception's number on Cortex-M and mcause on RISC-V, or -1 for misalignment.
extern "C" [[noreturn]] void wherry_firmware_fault(intptr_t cause) {
  char text[] = "the CPU took exception 0x00";
  for (int digit = 0; digit < 2; ++digit)
    text[sizeof text - 2 - digit] = "0123456789abcdef"[cause >> 4 * digit & 15];
  wherry_report_fault(send, cause == -1 ? "the CPU trapped a misaligned access" : text);
  if (host.isOpen())
    host.exit(1);
  wherry_board_restart();
}
