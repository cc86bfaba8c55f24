#ifndef WHERRY_WAYWARD_MODULE_H
#define WHERRY_WAYWARD_MODULE_H

#include <wherry/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Values of `pick`. On x86-64, the first two also log "driver: too hot". */
enum { WAYWARD_FAIL = -1, WAYWARD_CRASH = -2, WAYWARD_SPIN = -3 };

const wherry_manifest* wayward_manifest(void);
int32_t wherry_plan(wherry_call* call);
int32_t wherry_run(wherry_call* call);

#ifdef __cplusplus
}
#endif

#endif
