/* The contract between a compiled module and whatever runs it.
 *
 * A module is weights, states and methods, in a library with no undefined symbols. Its metadata
 * says what it needs and what it takes, so a loader can refuse it before any of its code runs. Each
 * method has two functions, wherry_plan and wherry_run, and gets every service through wherry_call.
 * All numbers are little-endian.
 */
#ifndef WHERRY_ABI_H
#define WHERRY_ABI_H

#include "function.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WHERRY_FORMAT_VERSION 3
#define WHERRY_MAX_RANK 16
#define WHERRY_ARENA_ALIGN 64
/* Takes its place on Hexagon: it is the size of an HVX vector. */
#define WHERRY_HEXAGON_ARENA_ALIGN 128

/* Element types, numbered as in ONNX. A bool is one byte, 0 or 1. */
enum {
  WHERRY_F32 = 1,
  WHERRY_U8 = 2,
  WHERRY_I8 = 3,
  WHERRY_U16 = 4,
  WHERRY_I16 = 5,
  WHERRY_I32 = 6,
  WHERRY_I64 = 7,
  WHERRY_BOOL = 9,
  WHERRY_F16 = 10,
  WHERRY_F64 = 11,
  WHERRY_U32 = 12,
  WHERRY_U64 = 13,
  WHERRY_BF16 = 16
};

/* ---- Metadata. It holds no address, so it reads the same in any object format, loaded or not. */

#define WHERRY_METADATA_SYMBOL "wherry_metadata"
#define WHERRY_METADATA_MAGIC "\x89Wherry\n"

/* Is followed by wherry_part[part_count]. docs/module-format.md defines the checksums. */
typedef struct wherry_metadata_header {
  char magic[8];
  uint32_t format_version;
  uint32_t bytes;    /* of all the metadata */
  uint64_t checksum; /* of all that is loaded after this field, but for the weights */
  uint64_t weights_checksum;
  uint32_t description; /* offset of JSON, for tools: layers, sizes and operation counts */
  uint32_t part_count;
} wherry_metadata_header;

/* A variant is the code for one target, and all have the same methods and tensors. Their parts come
 * best first: a wherry_manifest for each method, or for a DSP one whole module. */
typedef struct wherry_part {
  uint32_t variant;
  uint32_t offset, bytes; /* from the header's start; the offset is a multiple of 8 */
} wherry_part;

/* One method of one variant. Fields marked "offset" count bytes from the manifest's start, and text
 * ends with a zero byte. Tables are aligned to four bytes only, so copy 64-bit values out. */
typedef struct wherry_manifest {
  uint32_t format_version;
  uint32_t size;        /* of this structure */
  uint32_t target;      /* offset of text: the target, as -t spells it */
  uint32_t arch;        /* offset of text: x86-64, aarch64, arm, riscv32, riscv64 */
  uint32_t abi;         /* offset of text: sysv, aapcs64, soft, softfp, hard, lp64d, ... */
  uint32_t features;    /* offset of text: needed CPU features, by LLVM's names, with commas */
  uint32_t vector_bits; /* least length of a scalable vector register, or 0 */
  uint32_t input_count;
  uint32_t output_count;
  uint32_t tensors; /* offset of wherry_manifest_tensor[]: the inputs, then the outputs */
  uint32_t layer_count;
  uint32_t method;    /* offset of text: its name */
  uint32_t suffix;    /* offset of text: what follows the names of its two functions */
  uint32_t functions; /* offset of text: the names of wherry_call::functions, with commas */
  uint32_t state_count;
  uint32_t states;      /* offset of wherry_manifest_state[]: the same states in every method */
  uint32_t stack_bytes; /* that a thread needs */
  /* If not 0, so much of the weights serves the GPU kernels of all this variant's methods. */
  uint32_t gpu_weight_bytes;
} wherry_manifest;

typedef struct wherry_manifest_tensor {
  uint32_t name; /* offset of text */
  uint32_t type; /* an element type */
  uint32_t rank;
  uint32_t dims;       /* offset of int64_t[rank]; -1 where the size is known only at run time */
  uint32_t shape_text; /* offset of text, for messages: "[batch, 3, 224, 224]" */
} wherry_manifest_tensor;

enum {
  /* In this input and output, `axis` is the outermost in memory, so new rows follow the old. */
  WHERRY_STATE_BY_ROWS = 1,
  /* The output has the input's address. A run that fails leaves what the input held. */
  WHERRY_STATE_IN_PLACE = 2
};

/* A tensor that lasts from run to run, in memory that the caller holds. A method reads it as an
 * input, and gives its next value as an output, which counts only if the run succeeds. */
typedef struct wherry_manifest_state {
  wherry_manifest_tensor tensor;
  int32_t axis;          /* along which it grows, or -1 */
  int32_t input, output; /* of this method, or -1 */
  uint32_t flags;        /* WHERRY_STATE_... */
  /* In a variant's first method, the offset of the first value. With no bytes, that is zeros. */
  uint32_t first, first_bytes;
  /* The first value's sizes, if there is an input. -1 - N stands for wherry_call::input_dims[N]. */
  int32_t first_dims[WHERRY_MAX_RANK];
} wherry_manifest_state;

/* Does tasks [begin, end) of a parallel loop. No two threads use one `worker` at the same time. */
typedef void (*wherry_task)(void* frame, size_t begin, size_t end, size_t worker);

/* ---- GPU kernels, which lie among the weights. Offsets count bytes from the wherry_gpu_program.
 *
 * A kernel's groups are numbered along one axis. It takes its bindings, and 32-bit parameters: the
 * number of the first group of this launch, the number of its layer, each operand's offset in its
 * binding in bytes, and then its sizes. */

#define WHERRY_GPU_MAX_BINDINGS 8
#define WHERRY_GPU_MAX_PARAMETERS 32

/* What kernels may use beyond Vulkan 1.0 and OpenCL 1.2. */
enum {
  WHERRY_GPU_FLOAT16 = 1, /* arithmetic, loads and stores */
  WHERRY_GPU_DOT = 2,     /* of four bytes by four */
  WHERRY_GPU_IMAGES = 4,
  /* A kernel that declares the capability GroupNonUniform gets full subgroups of subgroup_size. */
  WHERRY_GPU_SUBGROUPS = 8,
  WHERRY_GPU_MATRICES = 16 /* cooperative and square, of float16 with sums in float32 */
};

/* An image is a row of texels of four elements, which lies over the weights from their start. In
 * Vulkan it is a uniform texel buffer with this number as its binding. In OpenCL it is an
 * image1d_buffer_t, and those that a kernel uses follow its parameters, in this order. */
enum { WHERRY_GPU_IMAGE_F32 = WHERRY_GPU_MAX_BINDINGS, WHERRY_GPU_IMAGE_F16, WHERRY_GPU_IMAGE_U32 };

typedef struct wherry_gpu_program {
  uint64_t hash;         /* of all its code */
  uint64_t weight_bytes; /* how much of the weights its kernels read; a multiple of 16 */
  uint32_t kernel_count;
  uint32_t kernels;     /* offset of wherry_gpu_kernel[] */
  uint32_t layer_names; /* offset of uint32_t[]: the offset of text for each layer */
  uint32_t source;      /* for OpenCL, offset of text: all kernels */
  /* The most that any kernel needs. */
  uint32_t group_size, shared_bytes, bindings;
  /* A runtime that knows no features reads these two as one number, and so refuses any. */
  uint16_t integer_bits, features;
  /* These are there only if `features` is not 0. */
  uint32_t subgroup_size, matrix_side, image_texels, reserved;
} wherry_gpu_program;

typedef struct wherry_gpu_kernel {
  uint32_t code; /* offset of SPIR-V, or for OpenCL of the kernel's name */
  uint32_t code_bytes;
  uint32_t layer; /* the first that uses it */
  uint32_t group_size;
  uint32_t binding_count, operand_count, size_count;
  /* For each operand. Those that share a binding lie in one buffer. WHERRY_GPU_IMAGE_... stands for
   * weights that are read through that image, which `binding_count` leaves out. */
  uint8_t binding_of[WHERRY_GPU_MAX_PARAMETERS];
} wherry_gpu_kernel;

enum {
  /* Queues kernel number `argument`. The words are its number of groups, the work of each, the
   * address and bytes of each operand, and its sizes. Address 0 stands for a word to which the
   * kernel writes its layer's number if an index is out of range. */
  WHERRY_GPU_LAUNCH = 0,
  /* The words are an address and a number of bytes, which the CPU is about to use or has written.
   */
  WHERRY_GPU_FETCH = 1,
  WHERRY_GPU_PUBLISH = 2,
  /* The run has failed. What follows puts its states back, and a bad index no longer stops it. */
  WHERRY_GPU_FAIL = 3
};

typedef struct wherry_gpu_services {
  const wherry_gpu_program* program; /* wherry_plan writes these two */
  const void* weights;
  void* context;
  /* `layer` is -1 outside any. A result other than 0 ends the run, which returns it. */
  int32_t (*request)(void* context, size_t request, size_t layer, size_t argument);
  size_t words[2 * WHERRY_GPU_MAX_PARAMETERS];
} wherry_gpu_services;

/* One call of a method. Every field is one machine word. */
typedef struct wherry_call {
  size_t threads;            /* at least 1; workers are numbered below it */
  const int64_t* input_dims; /* every dimension of every input, in order */
  int64_t* output_dims;      /* likewise for the outputs; wherry_plan writes them */
  size_t arena_bytes;        /* wherry_plan writes it; a caller that gives more may raise it */
  const void* const* inputs; /* dense and aligned to their element type */
  void** outputs;            /* likewise; only state in place overlaps anything else */
  void* arena;               /* aligned to WHERRY_ARENA_ALIGN; what it holds does not matter */
  void* context;             /* passed to the two services below */

  /* Returns when all `count` tasks are done. Never called, and may be null, if `threads` is 1. */
  void (*parallel_for)(void* context, wherry_task task, void* frame, size_t count);

  /* Null, or called after each layer with the memory that spans its result. A result other than 0
   * stops the run with WHERRY_CALL_STOPPED. */
  int32_t (*after_layer)(void* context, size_t layer, const void* data, size_t bytes);

  const char* error; /* after a failure, the cause: text that lives as long as the module */

  /* Only code for a GPU, or that calls a user's function, touches these. */
  wherry_gpu_services* gpu;
  const wherry_function* functions;
  void* function_context; /* for wherry_node::context */
} wherry_call;

enum {
  WHERRY_CALL_OK = 0,
  WHERRY_CALL_BAD_SHAPE = 1, /* the inputs' sizes do not fit the model */
  WHERRY_CALL_BAD_VALUE = 2, /* an input's value, such as an index, is out of range */
  WHERRY_CALL_STOPPED = 3,
  WHERRY_CALL_NEEDS_ARENA = 4,  /* run again with an arena of `arena_bytes`, or better twice that */
  WHERRY_CALL_DEVICE_FAILED = 5 /* a request to the GPU failed */
};

/* wherry_plan reads `threads` and `input_dims`, checks them, and writes `output_dims` and
 * `arena_bytes`. wherry_run needs the same sizes to have passed wherry_plan. A module whose shapes
 * are all static reads no `input_dims`; the caller checks static sizes against the manifest.
 *
 * Some sizes depend on the inputs' values, as NonZero's does. wherry_plan gives those of an output
 * as -1, and such an output needs no memory of the caller's: wherry_run leaves it in the arena, and
 * writes its sizes to `output_dims` and its address to `outputs`. Only a module whose description
 * gives no `arena_bytes` can return WHERRY_CALL_NEEDS_ARENA. */
typedef int32_t (*wherry_entry)(wherry_call* call);
#define WHERRY_PLAN_SYMBOL "wherry_plan"
#define WHERRY_RUN_SYMBOL "wherry_run"
/* Puts back the state that a run has overwritten. Only the modules of a DSP export it. */
#define WHERRY_UNDO_SYMBOL "wherry_undo"

#ifdef __cplusplus
}
#endif

#endif
