// A language model that runs on this device, through the runtime.
#pragma once

#include <wherry/chat.h>

namespace wherry::chat {

class LocalModel {
public:
  LocalModel() = default;
  LocalModel(const LocalModel&) = delete;
  LocalModel& operator=(const LocalModel&) = delete;
  ~LocalModel() { wherry_instance_destroy(instance_); }

  wherry_status open(wherry_module* module, const wherry_instance_options* options,
                     wherry_error* error);
  wherry_language_model calls();

  /// Stops the run in progress, if there is one.
  void cancel();

private:
  struct Method {
    size_t number, tokens, logits;
  };

  static wherry_status find(const wherry_module* module, const char* name, Method& method,
                            wherry_error* error);
  wherry_status feed(const int32_t* tokens, size_t count, DLTensor& logits, wherry_error* error);

  wherry_instance* instance_ = nullptr;
  Method prefill_ = {}, decode_ = {};
  uint32_t cancelled_ = 0;
};

} // namespace wherry::chat
