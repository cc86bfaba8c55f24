/* Firmware that names a handwritten digit. docs/bare-metal.md builds and runs it. */
#include "digits.h"

#include <stdio.h>

static const char picture[] = ".######."
                              ".....##."
                              ".....#.."
                              "..#####."
                              "....#..."
                              "...##..."
                              "...#...."
                              "..##....";

static _Alignas(DIGITS_ARENA_ALIGN) uint8_t arena[DIGITS_ARENA_BYTES];

int main(void) {
  float image[DIGITS_INPUT0_ELEMENTS], probabilities[DIGITS_OUTPUT0_ELEMENTS];
  for (int i = 0; i < DIGITS_INPUT0_ELEMENTS; ++i)
    image[i] = picture[i] == '#';
  if (digits_run(arena, image, probabilities) != DIGITS_OK)
    return 1;
  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT0_ELEMENTS; ++digit)
    if (probabilities[digit] > probabilities[best])
      best = digit;
  printf("this is a %d\n", best);
  return 0;
}
