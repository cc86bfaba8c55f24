/* Loads and runs compiled modules.
 *
 * A module holds weights and methods; any number of threads may share one. An instance holds the
 * state and what one run needs (an arena, outputs, worker threads), and is used by one thread at a
 * time. Loading a module runs native code, so trust it as you would a shared library.
 *
 * The handle of a module or of an instance stands for one of its methods, at first the first.
 *
 * Whatever can fail returns a status and, unless `error` is null, explains itself there.
 */
#ifndef WHERRY_RUNTIME_H
#define WHERRY_RUNTIME_H

#include "function.h"

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(_WIN32)
#define WHERRY_API __attribute__((visibility("default")))
#elif !defined(WHERRY_API)
#define WHERRY_API /* One declaration serves the static library and the DLL. */
#endif

/* Later releases may add values; treat any that you do not know as a failure. */
typedef int32_t wherry_status;
enum {
  WHERRY_OK = 0,
  WHERRY_ERROR_ARGUMENT = 1,     /* a wrong name, index, type or option, or a missing input */
  WHERRY_ERROR_FILE = 2,         /* the file cannot be read */
  WHERRY_ERROR_FORMAT = 3,       /* it is no module, or is damaged, or is of a later format */
  WHERRY_ERROR_INCOMPATIBLE = 4, /* it is a module for another kind of device */
  WHERRY_ERROR_RESOURCES = 5,    /* the system has no more memory or threads */
  WHERRY_ERROR_SHAPE = 6,        /* a tensor's sizes do not fit the model */
  WHERRY_ERROR_VALUE = 7,        /* an input's value, such as an index, is out of range */
  WHERRY_ERROR_STOPPED = 8,      /* the observer stopped the run */
  WHERRY_ERROR_NO_DEVICE = 9,    /* the module's GPU or DSP, or its driver, was not found */
  WHERRY_ERROR_DEVICE = 10,      /* that driver failed */
  WHERRY_ERROR_DEVICE_LOST = 11, /* the instance is of no more use, but a new one may work */
  WHERRY_ERROR_CANCELLED = 12    /* wherry_instance_cancel stopped the run */
};

typedef struct wherry_error {
  char message[1024]; /* the thing and the cause; may have several lines */
  char hint[512];     /* the cure, or empty */
} wherry_error;

/* DLPack's kDLBool, which its headers before 0.8 lack. It goes with 8 bits. */
#define WHERRY_DL_BOOL 6

#define WHERRY_MAX_THREADS 256

typedef struct wherry_module wherry_module;
typedef struct wherry_instance wherry_instance;
typedef struct wherry_buffer wherry_buffer;

/* ---- This device. The runtime owns the structures that it returns, and later releases append. */

typedef struct wherry_device_info {
  const char* target;   /* a value of `wherry compile -t` whose modules run here */
  const char* system;   /* linux, android, windows, macos or ios */
  const char* arch;     /* x86-64, aarch64, arm, riscv32 or riscv64 */
  const char* abi;      /* sysv, aapcs64, soft, softfp, hard, lp64d, ... */
  const char* features; /* CPU features by LLVM's names, with commas */
  uint32_t vector_bits; /* length of a scalable vector register, or 0 */
  uint32_t cores;       /* that this process may use */
  uint64_t memory_bytes;
} wherry_device_info;

WHERRY_API const wherry_device_info* wherry_this_device(void);

typedef struct wherry_gpu_info {
  uint32_t number;    /* for wherry_instance_options::gpu */
  uint32_t preferred; /* 1 for the one that is used by default */
  char name[128];
  char target[248]; /* the value of `gpu=` that makes the most of it */
} wherry_gpu_info;

/* A line for each library that was tried, and on Android one on whether an app may load it. */
typedef struct wherry_gpu_report {
  char text[4096];
} wherry_gpu_report;

/* Looks for the devices of `api`, "vulkan" or "opencl", as making an instance would. It returns how
 * many there are, and describes the first `capacity`. All but `api` may be null.
 * With "hexagon" it looks for a DSP, whose `target` is a whole value of -t. */
WHERRY_API size_t wherry_find_gpus(const char* api, const char* library, wherry_gpu_info* gpus,
                                   size_t capacity, wherry_gpu_report* report);

/* ---- Modules */

typedef struct wherry_tensor_info {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  const int64_t* shape;   /* -1 where the size is known only at run time */
  const char* shape_text; /* "[batch, 3, 224, 224]" */
} wherry_tensor_info;

/* Reads the file and verifies its checksum. What becomes of the file afterwards does not matter,
 * except on macOS and iOS, where this is the same as wherry_module_map. */
WHERRY_API wherry_status wherry_module_load(const char* path, wherry_module** module,
                                            wherry_error* error);

/* Copies what it needs of `bytes`. `name` stands for the module in messages, and may be null. */
WHERRY_API wherry_status wherry_module_load_memory(const void* bytes, size_t size, const char* name,
                                                   wherry_module** module, wherry_error* error);

/* Reads `size` bytes of an open file from `offset`, such as an asset in an APK. The descriptor
 * stays the caller's, and keeps its position. On Windows it is a HANDLE, whose position moves. */
WHERRY_API wherry_status wherry_module_load_descriptor(int descriptor, uint64_t offset,
                                                       uint64_t size, const char* name,
                                                       wherry_module** module, wherry_error* error);

/* As those, but the weights are the file's own pages and not a copy, where the system can map them
 * and the module starts on a page of the file. So nothing may write to the file or shorten it while
 * the module is in memory. It may be closed, removed, or replaced by renaming. */
WHERRY_API wherry_status wherry_module_map(const char* path, wherry_module** module,
                                           wherry_error* error);
WHERRY_API wherry_status wherry_module_map_descriptor(int descriptor, uint64_t offset,
                                                      uint64_t size, const char* name,
                                                      wherry_module** module, wherry_error* error);
/* 1 if they are, and 0 if they were copied. */
WHERRY_API int32_t wherry_module_is_mapped(const wherry_module* module);

/* Opens a module that `wherry compile --linked -o NAME.a` made, and that is linked into this
 * program: pass it NAME_module(). It maps no code, and copies no weights. */
struct wherry_linked_module;
WHERRY_API wherry_status wherry_module_open(const struct wherry_linked_module* linked,
                                            wherry_module** module, wherry_error* error);

/* The module stays in memory until its last instance is destroyed. Null is allowed. */
WHERRY_API void wherry_module_release(wherry_module* module);

/* What was given to `wherry compile -t`, in its canonical spelling. Of several variants, it is the
 * best that loaded here, and so is the count of layers below. */
WHERRY_API const char* wherry_module_target(const wherry_module* module);

WHERRY_API size_t wherry_module_method_count(const wherry_module* module);
/* The same module, standing for another method; it needs no release of its own. Null if there is no
 * such index. */
WHERRY_API wherry_module* wherry_module_method(const wherry_module* module, size_t index);
WHERRY_API wherry_status wherry_module_find_method(const wherry_module* module, const char* name,
                                                   size_t* index, wherry_error* error);
/* "main", unless `wherry compile --method` named it. */
WHERRY_API const char* wherry_module_method_name(const wherry_module* module);

WHERRY_API size_t wherry_module_input_count(const wherry_module* module);
WHERRY_API size_t wherry_module_output_count(const wherry_module* module);

/* How many layers an observer will see in a run. */
WHERRY_API size_t wherry_module_layer_count(const wherry_module* module);

/* Null if there is no such index. */
WHERRY_API const wherry_tensor_info* wherry_module_input(const wherry_module* module, size_t index);
WHERRY_API const wherry_tensor_info* wherry_module_output(const wherry_module* module,
                                                          size_t index);

WHERRY_API wherry_status wherry_module_find_input(const wherry_module* module, const char* name,
                                                  size_t* index, wherry_error* error);
WHERRY_API wherry_status wherry_module_find_output(const wherry_module* module, const char* name,
                                                   size_t* index, wherry_error* error);

/* The states, which all methods share. Each has the name of the input that reads it. */
WHERRY_API size_t wherry_module_state_count(const wherry_module* module);
WHERRY_API const wherry_tensor_info* wherry_module_state(const wherry_module* module, size_t index);
WHERRY_API wherry_status wherry_module_find_state(const wherry_module* module, const char* name,
                                                  size_t* index, wherry_error* error);

/* Whether an input reads a state. If so, and unless it is null, `output` receives the output that
 * gives the next value, or SIZE_MAX if this method has none. */
WHERRY_API int32_t wherry_module_is_state(const wherry_module* module, size_t input,
                                          size_t* output);

/* Finds the JSON that describes a module for any device, without loading it. `*json` points into
 * `bytes`, and need not end with a zero byte. */
WHERRY_API wherry_status wherry_read_description(const void* bytes, size_t size, const char* name,
                                                 const char** json, size_t* json_size,
                                                 wherry_error* error);

/* Data that travels with a module, such as a language model's tokenizer, or null if it has none of
 * that name. It is aligned to 8 bytes, and lasts as long as the module or any instance of it. */
WHERRY_API const void* wherry_module_attachment(const wherry_module* module, const char* name,
                                                size_t* size);

/* The same in a module for any device, without loading it. `*data` points into `bytes`, or is null.
 */
WHERRY_API wherry_status wherry_read_attachment(const void* bytes, size_t size, const char* name,
                                                const char* attachment, const void** data,
                                                size_t* data_size, wherry_error* error);

/* ---- Instances */

enum {
  WHERRY_GPU_VALIDATE = 1,            /* what Vulkan's validation layer reports becomes an error */
  WHERRY_GPU_ONE_KERNEL_A_SUBMIT = 2, /* slow, but a lost device then names one kernel */
  /* When the instance is first prepared or run, it times its GPU and CPU variants on those inputs,
   * and keeps the faster. The result is remembered in `cache_folder`. */
  WHERRY_GPU_IF_FASTER = 4
};

#define WHERRY_MAX_BATCH_LENGTH 1024

enum { WHERRY_LOG_INFO = 1, WHERRY_LOG_WARNING = 2 };

/* One worker's part of a parallel loop. */
typedef void (*wherry_work)(void* job, size_t worker);

typedef struct wherry_named_function {
  const char* name;
  wherry_function function;
} wherry_named_function;

#define WHERRY_NEVER_SPIN UINT32_MAX

/* Start from zeros, which select every default: `{sizeof(wherry_instance_options)}`. */
typedef struct wherry_instance_options {
  uint32_t size;    /* of this structure */
  uint32_t threads; /* counting the caller's; 0 for one a core, but for a phone's little cores */

  /* These matter only to a module for a GPU. */
  uint32_t gpu;              /* a number from wherry_find_gpus; 0 for the preferred one */
  uint32_t gpu_flags;        /* WHERRY_GPU_... */
  uint32_t gpu_batch_length; /* the most kernels in one submission; 0 for 32 */
  const char* gpu_library;   /* the driver's library; null to search for it */
  const char* cache_folder;  /* for compiled kernels; null for the user's cache, "" for none */

  /* For a module for a Hexagon DSP, the folder that holds libwherry_hexagon_skel.so. With null,
   * FastRPC looks in ADSP_LIBRARY_PATH. */
  const char* dsp_folder;

  /* Passed to the callbacks below, which run on the thread that called the runtime. */
  void* context;
  /* Hears which code was chosen and why, and when memory grows. */
  void (*log)(void* context, int32_t level, const char* message);
  /* Both or neither. They serve the instance, its arena, its outputs and its state. */
  void* (*allocate)(void* context, size_t bytes, size_t alignment);
  void (*release)(void* context, void* memory, size_t bytes);
  /* With this the instance starts no thread, and `threads` says how many yours are. It calls
   * `work(job, i)` once for each i below `workers`, on any threads and in any order, and returns
   * when all have returned. */
  void (*parallel)(void* context, wherry_work work, void* job, size_t workers);

  /* The functions that --custom named. They are looked up once, while the instance is made. */
  const wherry_named_function* functions;
  size_t function_count;

  /* A bit for each core that the instance's own threads may use; 0 for the big ones. */
  uint64_t cores;
  /* How long an idle thread spins before it sleeps; 0 for 1000, or WHERRY_NEVER_SPIN. */
  uint32_t spin_microseconds;
} wherry_instance_options;

/* It stands for the method that `module` does. `options` may be null. */
WHERRY_API wherry_status wherry_instance_create(wherry_module* module,
                                                const wherry_instance_options* options,
                                                wherry_instance** instance, wherry_error* error);

/* Null is allowed. */
WHERRY_API void wherry_instance_destroy(wherry_instance* instance);

/* The same instance, standing for another method; it needs no destroying of its own. Methods share
 * the state and the threads, and each has its own inputs, outputs, arena and observer. Null if
 * there is no such index. */
WHERRY_API wherry_instance* wherry_instance_method(wherry_instance* instance, size_t index);

/* The variant that it runs. A GPU or DSP that could not be used leaves it with a later one than
 * wherry_module_target, and so may WHERRY_GPU_IF_FASTER, once the instance has been prepared. */
WHERRY_API const char* wherry_instance_target(const wherry_instance* instance);
WHERRY_API size_t wherry_instance_layer_count(const wherry_instance* instance);

/* Checks a dense, row-major tensor against the model. Its elements are not copied now: every later
 * run reads them where they are. They are in the CPU's memory, or in a wherry_buffer.
 * State need not be set. If it is, runs read your tensor in its place until you set null, or reset,
 * rewind or restore the state. */
WHERRY_API wherry_status wherry_instance_set_input(wherry_instance* instance, size_t index,
                                                   const DLTensor* tensor, wherry_error* error);

/* Has later runs write an output into `tensor`, which must have that output's type and shape, and
 * overlap no input or other output. With null, the output goes back to the instance's memory.
 * An output whose shape depends on the inputs' values cannot be bound. */
WHERRY_API wherry_status wherry_instance_bind_output(wherry_instance* instance, size_t index,
                                                     const DLTensor* tensor, wherry_error* error);

/* Works out the outputs' shapes and reserves memory for the inputs that are set. Running does this
 * itself when a shape has changed, and allocates nothing otherwise, unless a size that depends on
 * the inputs' values outgrows the arena: then it enlarges that and starts again. */
WHERRY_API wherry_status wherry_instance_prepare(wherry_instance* instance, wherry_error* error);

WHERRY_API wherry_status wherry_instance_run(wherry_instance* instance, wherry_error* error);

/* May be called from any thread. The run in progress, or else the next one, stops after its current
 * layer and leaves the state as it was. A run on a DSP stops only before it starts. */
WHERRY_API void wherry_instance_cancel(wherry_instance* instance);

/* After preparing or running, where an output is. It holds until the instance is next prepared or
 * run with other shapes or bindings, and each run overwrites its elements. One whose shape depends
 * on the inputs' values is there only after a run, and may move in the next. One that is state is
 * copied out, which a run otherwise never does. */
WHERRY_API wherry_status wherry_instance_get_output(const wherry_instance* instance, size_t index,
                                                    DLTensor* tensor, wherry_error* error);

/* Is called on the running thread after each layer, with the memory that spans the layer's result.
 * The description says how that is laid out. A result other than 0 stops the run. */
typedef int32_t (*wherry_observer)(void* context, size_t layer, const void* data, size_t bytes);

/* Null removes it. */
WHERRY_API void wherry_instance_set_observer(wherry_instance* instance, wherry_observer observer,
                                             void* context);

/* Has later runs add each layer's time, by the device's own clock, to an array of
 * wherry_instance_layer_count(). Null stops that. It fails for a module that runs on the CPU alone,
 * whose layers an observer can time. */
WHERRY_API wherry_status wherry_instance_time_layers(wherry_instance* instance,
                                                     uint64_t* nanoseconds, wherry_error* error);

/* ---- State. It stays on the device that computes it, and changes only if a run succeeds. */

/* Gives all state its first value again. */
WHERRY_API void wherry_instance_reset(wherry_instance* instance);

#define WHERRY_ALL_STATES SIZE_MAX

/* Keeps the first `length` rows of a state that grows, such as a key-value cache. WHERRY_ALL_STATES
 * means each that grows, and fails if their methods also replace a state, which would be left out
 * of step. */
WHERRY_API wherry_status wherry_instance_rewind(wherry_instance* instance, size_t state,
                                                size_t length, wherry_error* error);

/* Writes a state's present sizes, as many as it has axes. Before its first run, one that the inputs
 * will decide is -1, and there is nothing to save. */
WHERRY_API wherry_status wherry_instance_state_shape(const wherry_instance* instance, size_t state,
                                                     int64_t* shape, wherry_error* error);

/* Copies a state out, dense and row-major. `bytes` must be what that takes. */
WHERRY_API wherry_status wherry_instance_save_state(wherry_instance* instance, size_t state,
                                                    void* data, size_t bytes, wherry_error* error);

/* Copies a tensor in the CPU's memory into a state. Null gives it its first value. */
WHERRY_API wherry_status wherry_instance_restore_state(wherry_instance* instance, size_t state,
                                                       const DLTensor* tensor, wherry_error* error);

/* ---- Tensors that stay on a GPU
 *
 * A DLTensor lies in a buffer if its `data` is the wherry_buffer itself, its `device` is that
 * buffer's, and its `byte_offset` is a multiple of 64. Kernels read and write it there. */

/* Zeroed memory on the instance's GPU. Any instance there can use it, and it may outlive them. */
WHERRY_API wherry_status wherry_buffer_create(wherry_instance* instance, size_t bytes,
                                              wherry_buffer** buffer, wherry_error* error);

/* Null is allowed. */
WHERRY_API void wherry_buffer_release(wherry_buffer* buffer);

WHERRY_API DLDevice wherry_buffer_device(const wherry_buffer* buffer);

/* The CPU's view. Upload after writing it, and download before reading it. Where memory is unified
 * this is the buffer itself, and neither call copies. */
WHERRY_API void* wherry_buffer_memory(wherry_buffer* buffer);
WHERRY_API wherry_status wherry_buffer_upload(wherry_buffer* buffer, wherry_error* error);
WHERRY_API wherry_status wherry_buffer_download(wherry_buffer* buffer, wherry_error* error);

#ifdef __cplusplus
}
#endif

#endif
