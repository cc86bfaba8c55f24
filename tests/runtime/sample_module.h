/* The manifest of sample_module.c, whose fields tests overwrite to pose as other modules. */
#ifndef WHERRY_SAMPLE_MODULE_H
#define WHERRY_SAMPLE_MODULE_H

#include <wherry/abi.h>

struct __attribute__((packed, aligned(4))) sample_manifest {
  wherry_manifest head;
  wherry_manifest_tensor tensors[4];
  int64_t rows[2];
  int64_t one[1];
  char target[32], arch[16], abi[16], features[64];
  char names[4][8];
  char rows_text[8], one_text[8];
};

#endif
