/* A module written in C, so that the runtime is tested apart from the compiler.
 *
 *   x float32[n, 4], pick int32[1]  ->  y float32[n, 4] = x * scales[pick] + bias, total float32[1]
 *
 * It is of format 2, whose notes need no checksum, so that tests can change its bytes.
 * The scales are reached through a table of pointers, which takes relocations. */
#include "tests/runtime/sample_module.h"

#define AT(field) offsetof(struct sample_manifest, field)
#define EXPORT __attribute__((visibility("default")))
#define NOTE __attribute__((used, section(".note.wherry"), aligned(4)))
#define DESCRIPTION "{\"layers\": 2}"

struct note_head {
  uint32_t owner_bytes, body_bytes, type;
  char owner[8];
};

NOTE static const struct {
  struct note_head description_head;
  char description[16];
  struct note_head manifest_head;
  struct sample_manifest manifest;
} notes = {{7, sizeof DESCRIPTION, 0x57480002, "Wherry"},
           DESCRIPTION,
           {7, sizeof(struct sample_manifest), 0x57480001, "Wherry"},
           {{2, sizeof(wherry_manifest), AT(target), AT(arch), AT(abi), AT(features), 0, 2, 2,
             AT(tensors), 2, 0, 0, 0, 0, 0, 0, 0},
            {{AT(names[0]), WHERRY_F32, 2, AT(rows), AT(rows_text)},
             {AT(names[1]), WHERRY_I32, 1, AT(one), AT(one_text)},
             {AT(names[2]), WHERRY_F32, 2, AT(rows), AT(rows_text)},
             {AT(names[3]), WHERRY_F32, 1, AT(one), AT(one_text)}},
            {-1, 4},
            {1},
            "sample",
            SAMPLE_ARCH,
            SAMPLE_ABI,
            "",
            {"x", "pick", "y", "total"},
            "[n, 4]",
            "[1]"}};

static const float twice = 2, tenfold = 10;
static const float* const volatile scales[] = {&twice, &tenfold};
static const float bias[4] = {1, 2, 3, 4};

static void scale_rows(void* frame, size_t begin, size_t end, size_t worker) {
  (void)worker;
  const wherry_call* call = frame;
  const float* x = call->inputs[0];
  float scale = *scales[*(const int32_t*)call->inputs[1]];
  for (size_t at = begin * 4; at < end * 4; ++at)
    ((float*)call->arena)[at] = x[at] * scale;
}

EXPORT int32_t wherry_plan(wherry_call* call) {
  int64_t rows = call->input_dims[0];
  if (rows > 1000000) {
    call->error = "n must be at most 1000000";
    return WHERRY_CALL_BAD_SHAPE;
  }
  call->output_dims[0] = rows;
  call->arena_bytes = (size_t)rows * 4 * sizeof(float);
  return WHERRY_CALL_OK;
}

EXPORT int32_t wherry_run(wherry_call* call) {
  size_t rows = (size_t)call->input_dims[0], bytes = rows * 4 * sizeof(float);
  if (*(const uint32_t*)call->inputs[1] > 1) {
    call->error = "pick must be 0 or 1";
    return WHERRY_CALL_BAD_VALUE;
  }
  if (call->threads > 1)
    call->parallel_for(call->context, scale_rows, call, rows);
  else
    scale_rows(call, 0, rows, 0);
  if (call->after_layer && call->after_layer(call->context, 0, call->arena, bytes))
    return WHERRY_CALL_STOPPED;

  float *y = call->outputs[0], total = 0;
  for (size_t at = 0; at < rows * 4; ++at)
    total += y[at] = ((float*)call->arena)[at] + bias[at % 4];
  *(float*)call->outputs[1] = total;
  if (call->after_layer && call->after_layer(call->context, 1, y, bytes))
    return WHERRY_CALL_STOPPED;
  return WHERRY_CALL_OK;
}
