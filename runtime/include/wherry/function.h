/* A custom operator as a C function, which `wherry compile --custom OPERATOR=FUNCTION` binds. */
#ifndef WHERRY_FUNCTION_H
#define WHERRY_FUNCTION_H

#include <stddef.h>

/* A dense, row-major tensor. */
typedef struct wherry_operand {
  void* data;
  const size_t* dims;
  size_t rank;
  size_t type; /* as ONNX numbers them: 1 is float, 2 uint8, 3 int8, 6 int32, 7 int64 */
} wherry_operand;

typedef struct wherry_node {
  const wherry_operand* inputs; /* to be read only */
  const wherry_operand* outputs;
  size_t input_count, output_count;
  /* An ONNX node's attributes as JSON, or a TFLite operator's custom options. A zero byte follows.
   */
  const char* attributes;
  size_t attribute_bytes;
  void* context; /* wherry_instance_options::context; on bare metal, the hook's */
} wherry_node;

/* Writes every element of every output. A result other than 0 fails the run. */
typedef int (*wherry_function)(const wherry_node* node);

#endif
