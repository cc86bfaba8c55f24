/* Prints the microseconds of one step of a module's cache at each of some lengths; see state.py. */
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
  wherry_module* module = NULL;
  wherry_instance* instances[2] = {NULL, NULL};
  double least[2] = {1e9, 1e9};
  if (argc != 4)
    return 2;
  require(wherry_module_load(argv[1], &module, &error));
  for (int which = 0; which < 2; ++which) {
    require(wherry_instance_create(module, &options, &instances[which], &error));
    require(wherry_instance_set_input(instances[which], 0, &x, &error));
    for (long step = strtol(argv[2 + which], NULL, 10); step > 0; --step)
      require(wherry_instance_run(instances[which], &error));
  }
  for (int round = 0; round < 2 * kRounds; ++round) {
    int which = round % 2;
    double start = microseconds();
    for (int step = 0; step < kSteps; ++step)
      require(wherry_instance_run(instances[which], &error));
    double each = (microseconds() - start) / kSteps;
    least[which] = each < least[which] ? each : least[which];
    size_t rows = strtoul(argv[2 + which], NULL, 10);
    require(wherry_instance_rewind(instances[which], WHERRY_ALL_STATES, rows, &error));
  }
  printf("%f %f\n", least[0], least[1]);
  wherry_instance_destroy(instances[0]);
  wherry_instance_destroy(instances[1]);
  wherry_module_release(module);
  return 0;
}
