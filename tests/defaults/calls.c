/* Runs the digit reader of argv[1] through the C API, with no options, on the two images that are
 * on standard input. Each way of running writes a line: its name, and both images' results. */
#include <wherry/runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(function, ...)                                                                        \
  if (function(__VA_ARGS__, &error) != WHERRY_OK)                                                  \
  fprintf(stderr, "%s: %s\n", #function, error.message), exit(1)

static wherry_error error;
static float images[2][64];
static int64_t image_shape[] = {1, 1, 8, 8}, result_shape[] = {1, 10};

static DLTensor floats(void* data, int rank, int64_t* shape) {
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
}

static int32_t count_layer(void* count, size_t layer, const void* data, size_t bytes) {
  (void)layer, (void)data, (void)bytes;
  ++*(size_t*)count;
  return 0;
}

/* The input is in `buffer`, if there is one. */
static void run_both(const char* way, wherry_instance* instance, wherry_buffer* buffer) {
  static float reused[64];
  DLTensor input = floats(reused, 4, image_shape), output;
  if (buffer)
    input.data = buffer, input.device = wherry_buffer_device(buffer);
  MUST(wherry_instance_set_input, instance, 0, &input);
  printf("%s", way);
  for (int image = 0; image < 2; ++image) {
    memcpy(buffer ? wherry_buffer_memory(buffer) : reused, images[image], sizeof reused);
    if (buffer)
      MUST(wherry_buffer_upload, buffer);
    MUST(wherry_instance_run, instance);
    MUST(wherry_instance_get_output, instance, 0, &output);
    for (int digit = 0; digit < 10; ++digit)
      printf(" %.9g", ((const float*)output.data)[digit]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  static char bytes[1 << 20];
  FILE* file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file || fread(images, sizeof images, 1, stdin) != 1)
    return 2;
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);

  wherry_module *mapped, *copied;
  wherry_instance *first, *second;
  wherry_instance_options zeros = {.size = sizeof zeros};
  MUST(wherry_module_load, argv[1], &mapped);
  MUST(wherry_module_load_memory, bytes, size, NULL, &copied);
  MUST(wherry_instance_create, mapped, NULL, &first);
  MUST(wherry_instance_create, copied, &zeros, &second);
  run_both("null-options", first, NULL);
  run_both("zero-options", second, NULL);

  float result[10];
  DLTensor bound = floats(result, 2, result_shape);
  MUST(wherry_instance_bind_output, first, 0, &bound);
  MUST(wherry_instance_prepare, first);
  run_both("bound", first, NULL);

  size_t layers = 0;
  wherry_instance_reset(second);
  wherry_instance_set_observer(second, count_layer, &layers);
  run_both("observed", second, NULL);

  if (strstr(wherry_instance_target(first), "gpu=")) {
    wherry_buffer* buffer;
    MUST(wherry_buffer_create, first, sizeof images[0], &buffer);
    run_both("buffer", first, buffer);
    wherry_buffer_release(buffer);
  }
  wherry_instance_destroy(first);
  wherry_instance_destroy(second);
  wherry_module_release(mapped);
  wherry_module_release(copied);
  return layers == 0;
}
