#include "chat/local_model.h"

#include "chat/failure.h"

namespace wherry::chat {

wherry_status LocalModel::find(const wherry_module* module, const char* name, Method& method,
                               wherry_error* error) {
  if (!wherry_module_find_method(module, name, &method.number, nullptr)) {
    module = wherry_module_method(module, method.number);
    if (!wherry_module_find_input(module, "tokens", &method.tokens, nullptr) &&
        !wherry_module_find_output(module, "logits", &method.logits, nullptr)) {
      const wherry_tensor_info& logits = *wherry_module_output(module, method.logits);
      if (logits.ndim == 1 && logits.shape[0] > 0 && logits.dtype.code == kDLFloat &&
          logits.dtype.bits == 32)
        return WHERRY_OK;
    }
  }
  return fail(error, WHERRY_ERROR_ARGUMENT, "compile a language model's GGUF file or folder",
              "the module has no method '%s' from 'tokens' to float32 'logits'", name);
}

wherry_status LocalModel::open(wherry_module* module, const wherry_instance_options* options,
                               wherry_error* error) {
  if (wherry_status status = find(module, "prefill", prefill_, error))
    return status;
  if (wherry_status status = find(module, "decode", decode_, error))
    return status;
  return wherry_instance_create(module, options, &instance_, error);
}

wherry_status LocalModel::feed(const int32_t* tokens, size_t count, DLTensor& logits,
                               wherry_error* error) {
  const Method& method = count == 1 ? decode_ : prefill_;
  wherry_instance* instance = wherry_instance_method(instance_, method.number);
  auto length = static_cast<int64_t>(count);
  DLTensor input = {const_cast<int32_t*>(tokens), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length};
  __atomic_store_n(&cancelled_, 0, __ATOMIC_SEQ_CST);
  wherry_status status = wherry_instance_set_input(instance, method.tokens, &input, error);
  if (!status)
    status = wherry_instance_run(instance, error);
  // An instance keeps a cancellation that came between runs, which was meant for an earlier reply.
  if (status == WHERRY_ERROR_CANCELLED && !__atomic_load_n(&cancelled_, __ATOMIC_SEQ_CST))
    status = wherry_instance_run(instance, error);
  return status ? status : wherry_instance_get_output(instance, method.logits, &logits, error);
}

void LocalModel::cancel() {
  __atomic_store_n(&cancelled_, 1, __ATOMIC_SEQ_CST);
  if (instance_)
    wherry_instance_cancel(instance_);
}

wherry_language_model LocalModel::calls() {
  auto feed = [](void* self, const int32_t* tokens, size_t count, const float** logits,
                 size_t* logitCount, wherry_error* error) {
    DLTensor output = {nullptr, {kDLCPU, 0}};
    wherry_status status = static_cast<LocalModel*>(self)->feed(tokens, count, output, error);
    *logits = static_cast<const float*>(output.data);
    *logitCount = status ? 0 : output.shape[0];
    return status;
  };
  auto rewind = [](void* self, size_t length, wherry_error* error) {
    return wherry_instance_rewind(static_cast<LocalModel*>(self)->instance_, WHERRY_ALL_STATES,
                                  length, error);
  };
  return {this, feed, rewind};
}

} // namespace wherry::chat
