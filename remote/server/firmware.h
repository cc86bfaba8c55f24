/* The device server of a microcontroller. The model is linked in, and the protocol runs over a
 * serial line, in frames that survive noise and a reset. It needs no timer, no interrupt, no
 * constructors, and nothing from a C library but memcpy and memset.
 *
 * Build remote/server/{core,wire,frame,firmware}.cpp and runtime/state.cpp
 * with -ffreestanding -fno-exceptions -fno-rtti.
 */
#ifndef WHERRY_REMOTE_SERVER_FIRMWARE_H
#define WHERRY_REMOTE_SERVER_FIRMWARE_H

#include <wherry/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What `memory` must hold: the arena, each input and output, and a clock reading for each layer. */
#define WHERRY_FIRMWARE_ARENA_BYTES(arena, layers) ((arena) + 8 * (layers) + 288)
#define WHERRY_FIRMWARE_TENSOR_BYTES(bytes, rank) ((bytes) + 16 * (rank) + 112)
/* The server's stack and static data, beside the model's own stack. */
#define WHERRY_FIRMWARE_SERVER_BYTES 1792

typedef struct wherry_firmware_method {
  const wherry_manifest* manifest; /* its `target` names the board too */
  wherry_entry plan;
  wherry_entry run;
} wherry_firmware_method;

typedef struct wherry_firmware {
  const wherry_firmware_method* methods;
  size_t method_count;
  /* The image's GNU build-id note, from its header on. It tells a client which image this is. */
  const void* build_id_note;

  void* memory; /* RAM that nothing else uses */
  size_t memory_bytes;

  uint8_t (*receive)(void); /* waits for a byte */
  void (*send)(uint8_t byte);
  uint64_t (*nanoseconds)(void); /* null if the board has no clock */
  /* Null, or calls `run` and measures the stack that it used. Only warm-up runs go through it. */
  int32_t (*run_measuring_stack)(wherry_entry run, wherry_call* call, size_t* stack_bytes);
  uint64_t (*cycles)(void); /* null if the CPU counts none; it may go round at 32 bits */
} wherry_firmware;

/* Serves one client after another. */
__attribute__((noreturn)) void wherry_serve_firmware(const wherry_firmware* firmware);

/* For a fault handler: gives the client `text` as the cause. Then reset the board, or stop it. */
void wherry_report_fault(void (*send)(uint8_t byte), const char* text);

#ifdef __cplusplus
}
#endif

#endif
