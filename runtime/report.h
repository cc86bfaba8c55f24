// How the runtime fails: `return report.fail(WHERRY_ERROR_FILE, "cannot read ", ...)`.
#pragma once

#include "runtime/text.h"

#include <wherry/runtime.h>

#define WHERRY_TRY(call)                                                                           \
  do {                                                                                             \
    if (wherry_status status = (call))                                                             \
      return status;                                                                               \
  } while (false)

namespace wherry::runtime {

/// Fills the caller's wherry_error, if there is one. The parts are those that Text takes.
class Report {
public:
  explicit Report(wherry_error* error, const char* subject = nullptr)
      : subject{subject ? subject : "module in memory"} {
    if (error) {
      message = Text(error->message);
      hint = Text(error->hint);
    }
  }

  template <typename... Parts>
  wherry_status fail(wherry_status status, Parts... parts) {
    message.add(parts...);
    return status;
  }

  wherry_status damaged(const char* cause) {
    hint.add("copy it again, or compile it again");
    return fail(WHERRY_ERROR_FORMAT, subject, " is damaged: ", cause);
  }

  wherry_status outOfMemory(uint64_t bytes) {
    return fail(WHERRY_ERROR_RESOURCES, "out of memory: ", subject, " needs ", bytes, " bytes");
  }

  /// The module that this is about.
  Quoted subject;
  Text message;
  Text hint;
};

} // namespace wherry::runtime
