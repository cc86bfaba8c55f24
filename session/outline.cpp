#include "session/outline.h"

namespace wherry::session {

std::optional<Outline> outlineOfRefused(const InspectRequest& request, const Error& error) {
  ErrorKind kind = error.kind();
  if (kind != ErrorKind::Compile && kind != ErrorKind::NeedsSizes && kind != ErrorKind::NeedsValues)
    return std::nullopt;
  std::optional<Outline> outline = driver::outline(request.file, request.options.signature);
  if (!outline || request.given.empty())
    return outline;
  try {
    driver::describe(request.file, {});
    return std::nullopt;
  } catch (const Error& plain) {
    if (plain.kind() == ErrorKind::Cancelled)
      throw;
    return outline;
  }
}

} // namespace wherry::session
