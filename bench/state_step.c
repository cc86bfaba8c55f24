/* Prints the microseconds of one step of each of two modules, once their caches have grown to two
 * lengths, which are 0 for a cache that does not grow; see state.py. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <wherry/runtime.h>

enum { kWidth = 512, kRounds = 200, kSteps = 4 };

static wherry_error error;

static void require(wherry_status status) {
  if (status != WHERRY_OK) {
    fprintf(stderr, "error: %s\n", error.message);
    exit(1);
  }
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char** argv) {
  static float row[kWidth];
  int64_t shape[] = {1, kWidth};
  DLTensor x = {row, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  wherry_instance_options options = {.size = sizeof options, .threads = 1};
  wherry_module* modules[2] = {NULL, NULL};
  wherry_instance* instances[2] = {NULL, NULL};
  double least[2] = {1e9, 1e9};
  if (argc != 5)
    return 2;
  for (int which = 0; which < 2; ++which) {
    require(wherry_module_load(argv[1 + which], &modules[which], &error));
    require(wherry_instance_create(modules[which], &options, &instances[which], &error));
    require(wherry_instance_set_input(instances[which], 0, &x, &error));
    for (long step = strtol(argv[3 + which], NULL, 10); step > 0; --step)
      require(wherry_instance_run(instances[which], &error));
  }
  for (int round = 0; round < 2 * kRounds; ++round) {
    int which = round % 2;
    double start = microseconds();
    for (int step = 0; step < kSteps; ++step)
      require(wherry_instance_run(instances[which], &error));
    double each = (microseconds() - start) / kSteps;
    least[which] = each < least[which] ? each : least[which];
    size_t rows = strtoul(argv[3 + which], NULL, 10);
    if (rows)
      require(wherry_instance_rewind(instances[which], WHERRY_ALL_STATES, rows, &error));
  }
  printf("%f %f\n", least[0], least[1]);
  for (int which = 0; which < 2; ++which) {
    wherry_instance_destroy(instances[which]);
    wherry_module_release(modules[which]);
  }
  return 0;
}
