// What a model's file declares, for `inspect` where the model is refused, and for InferenceSession.
#include "python/native/calls.h"
#include "session/outline.h"

namespace wherry::python {
namespace {

std::string describeOrOutline(const session::InspectRequest& request) {
  try {
    return toJson(session::inspect(request));
  } catch (const Error& error) {
    if (std::optional<Outline> outline = session::outlineOfRefused(request, error))
      return toJson(*outline, &error);
    throw;
  }
}

} // namespace

void bindInspect(nb::module_& module) {
  module.def("inspect_any", [](nb::handle workspace, const Path& file, const nb::dict& keywords) {
    auto request = requestOf<session::InspectRequest>(keywords, file);
    return objectOf(
        unlocked("CompileError", [&] { return describeOrOutline(request); }, workspace));
  });
  module.def("outline", [](nb::handle workspace, const Path& file) {
    auto read = [&] { return toJson(driver::outline(file, "").value_or(Outline())); };
    return objectOf(unlocked("CompileError", read, workspace));
  });
}

} // namespace wherry::python
