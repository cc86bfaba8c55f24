#include "java/jni/call.h"

#include <wherry/abi.h>

namespace wherry::jni {
namespace {

wherry_instance* instanceOf(jlong instance, jint method = 0) {
  return wherry_instance_method(pointer<wherry_instance>(instance), method);
}

} // namespace

WHERRY_NATIVE(jlong, create, jlong handle, jint threads, jint gpu, jboolean gpuIfFaster,
              jbyteArray javaLibrary, jbyteArray javaCache, jbyteArray javaDsp, jint context) {
  Call call(env, native);
  Bytes library(call, javaLibrary), cache(call, javaCache), dsp(call, javaDsp);
  if (call.failed())
    return 0;
  auto* module = pointer<wherry_module>(handle);
  wherry_instance_options options = {.size = sizeof options,
                                     .threads = static_cast<uint32_t>(threads),
                                     .gpu = static_cast<uint32_t>(gpu),
                                     .gpu_flags = gpuIfFaster ? WHERRY_GPU_IF_FASTER : 0U,
                                     .gpu_library = library.text(),
                                     .cache_folder = cache.text(),
                                     .dsp_folder = dsp.text()};
  if (context < 0) {
    wherry_instance* instance = nullptr;
    call.succeeded(wherry_instance_create(module, &options, &instance, &call.error));
    return handleOf(instance);
  }
  wherry_chat_options ofChat = {.context = static_cast<uint32_t>(context)};
  wherry_chat* chat = nullptr;
  call.succeeded(wherry_chat_create(module, &options, &ofChat, &chat, &call.error));
  return handleOf(chat);
}

WHERRY_NATIVE(void, destroyInstance, jlong instance) {
  wherry_instance_destroy(pointer<wherry_instance>(instance));
}

WHERRY_NATIVE(jbyteArray, instanceTarget, jlong instance) {
  return Call(env, native).text(wherry_instance_target(instanceOf(instance)));
}

WHERRY_NATIVE(void, give, jlong instance, jint method, jint role, jint index, jint type,
              jlongArray javaShape, jobject data) {
  constexpr decltype(&wherry_instance_set_input) kGive[] = {
      wherry_instance_set_input, wherry_instance_bind_output, wherry_instance_restore_state};
  Call call(env, native);
  Longs shape(call, javaShape);
  if (call.failed())
    return;
  DLTensor tensor = {.data = data ? env->GetDirectBufferAddress(data) : nullptr,
                     .device = {kDLCPU, 0},
                     .ndim = static_cast<int32_t>(shape.size()),
                     .dtype = {static_cast<uint8_t>(type >> 8), static_cast<uint8_t>(type), 1},
                     .shape = shape.data()};
  call.succeeded(
      kGive[role](instanceOf(instance, method), index, data ? &tensor : nullptr, &call.error));
}

WHERRY_NATIVE(void, run, jlong instance, jint method) {
  Call call(env, native);
  call.succeeded(wherry_instance_run(instanceOf(instance, method), &call.error));
}

WHERRY_NATIVE(void, cancelRun, jlong instance) {
  wherry_instance_cancel(pointer<wherry_instance>(instance));
}

WHERRY_NATIVE(jlongArray, shapeOf, jlong handle, jint method, jint role, jint index, jint rank) {
  Call call(env, native);
  wherry_instance* instance = instanceOf(handle, method);
  int64_t ofState[WHERRY_MAX_RANK];
  DLTensor tensor = {.device = {kDLCPU, 0}, .shape = ofState};
  call.succeeded(role == kStates
                     ? wherry_instance_state_shape(instance, index, ofState, &call.error)
                     : wherry_instance_get_output(instance, index, &tensor, &call.error));
  return call.longs(tensor.shape, rank);
}

WHERRY_NATIVE(void, copyOut, jlong handle, jint method, jint role, jint index, jobject buffer) {
  Call call(env, native);
  wherry_instance* instance = instanceOf(handle, method);
  void* to = env->GetDirectBufferAddress(buffer);
  auto bytes = static_cast<size_t>(env->GetDirectBufferCapacity(buffer));
  DLTensor output = {.device = {kDLCPU, 0}};
  if (role == kStates)
    call.succeeded(wherry_instance_save_state(instance, index, to, bytes, &call.error));
  else if (call.succeeded(wherry_instance_get_output(instance, index, &output, &call.error)) &&
           bytes)
    __builtin_memcpy(to, output.data, bytes);
}

WHERRY_NATIVE(void, reset, jlong instance) { wherry_instance_reset(instanceOf(instance)); }

WHERRY_NATIVE(void, rewind, jlong instance, jint state, jint length) {
  Call call(env, native);
  call.succeeded(wherry_instance_rewind(instanceOf(instance), state < 0 ? WHERRY_ALL_STATES : state,
                                        length, &call.error));
}

} // namespace wherry::jni
