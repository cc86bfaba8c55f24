// The calls of session/. Each takes the caller's Workspace, the model's file and a dict of
// keywords.
#include "base/os/interrupt.h"
#include "python/native/calls.h"
#include "session/bench.h"
#include "session/chat/token_rates.h"
#include "session/check/check.h"
#include "session/compile.h"
#include "session/quantize.h"
#include "session/tune/tune.h"

#include <thread>

namespace wherry::python {
namespace {

using namespace session;
using nb::dict, nb::handle;

/// Of a list of paths, or a dict of them by name.
std::vector<std::string> filesOf(handle files) {
  std::vector<std::string> words;
  for (const Argument& argument : argumentsOf("inputs", files))
    words.push_back(argument.text());
  return words;
}

template <typename Request>
Request requestOf(handle file, const dict& keywords, handle inputs = {}) {
  Request request;
  request.file = encoded(file);
  readKeywords(optionsOf(request), keywords);
  if constexpr (std::is_base_of_v<JobRequest, Request>)
    request.inputs = filesOf(inputs);
  return request;
}

template <typename Result, typename Request>
nb::object answer(Result (*call)(const Request&), const Request& request, handle workspace,
                  const char* fallback = "Error") {
  return objectOf(unlocked(fallback, [&] { return toJson(call(request)); }, workspace));
}

/// Has `submit` start the trial on an executor, and waits for its future.
Measurement measureThrough(handle submit, const std::string& device, const Trial& trial) {
  nb::gil_scoped_acquire held;
  try {
    nb::object future = submit(decoded(device), decoded(encode(trial)));
    while (!nb::cast<bool>(future.attr("done")())) {
      if (InterruptScope::interrupted()) {
        future.attr("cancel")();
        throw Error(ErrorKind::Cancelled, "interrupted");
      }
      nb::gil_scoped_release released;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return decodeMeasurement(encoded(future.attr("result")()));
  } catch (const nb::python_error& exception) {
    if (!exception.matches(PyExc_Exception))
      throw;
    throw errorOf(exception);
  }
}

} // namespace

void bindSession(nb::module_& module) {
  module.def("makes_module", [](const dict& keywords) {
    auto request = requestOf<CompileRequest>(nb::str(""), keywords);
    return unlocked("CompileError", [&] { return makesModule(request); });
  });
  module.def("compile", [](handle workspace, handle file, const dict& keywords, handle output,
                           handle examples) {
    auto request = requestOf<CompileRequest>(file, keywords);
    request.output = encoded(output);
    request.examples = filesOf(examples);
    attend("CompileError", [&] { compile(request); }, workspace);
  });
  module.def("inspect", [](handle workspace, handle file, const dict& keywords) {
    return answer(inspect, requestOf<InspectRequest>(file, keywords), workspace, "CompileError");
  });
  module.def("bench", [](handle workspace, handle file, const dict& keywords, handle inputs) {
    auto request = requestOf<BenchRequest>(file, keywords, inputs);
    return timesTokens(request) ? answer(benchTokens, request, workspace)
                                : answer(bench, request, workspace);
  });
  module.def("check", [](handle workspace, handle file, const dict& keywords, handle inputs) {
    auto request = requestOf<CheckRequest>(file, keywords, inputs);
    CheckResult result = unlocked("Error", [&] { return check(request); }, workspace);
    nb::object found = objectOf(toJson(result));
    if (!result.mismatch)
      return found;
    nb::object type = nb::module_::import_("wherry._errors").attr("MismatchError");
    nb::object named = workspace.attr("named");
    PyErr_SetObject(type.ptr(), type(named(decoded(result.mismatch->what())),
                                     decoded(result.mismatch->hint()), found)
                                    .ptr());
    throw nb::python_error();
  });
  module.def("quantize", [](handle workspace, handle file, const dict& keywords, handle calibrate,
                            handle output) {
    auto request = requestOf<QuantizeRequest>(file, keywords);
    request.calibrate = encoded(calibrate);
    request.output = encoded(output);
    return answer(session::quantize, request, workspace);
  });
  module.def(
      "tune",
      [](handle workspace, handle file, const dict& keywords, handle inputs, handle records,
         handle submit) {
        auto request = requestOf<TuneRequest>(file, keywords, inputs);
        request.records = encoded(records);
        if (PyCallable_Check(submit.ptr()))
          request.elsewhere = std::bind_front(measureThrough, submit);
        return answer(session::tune, request, workspace);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("measure",
             [](handle workspace, handle file, const dict& keywords, handle inputs, handle trial) {
               auto request = requestOf<JobRequest>(file, keywords, inputs);
               return decoded(unlocked(
                   "Error",
                   [&, text = encoded(trial)] {
                     return encode(TestBench(request).measure(decodeTrial(text)));
                   },
                   workspace));
             });
  module.def("targets", [] {
    return objectOf(unlocked("Error", [] { return toJson(driver::listTargets()); }));
  });
  module.def("takes_token", [](handle on) { return takesToken(encoded(on)); });
}

} // namespace wherry::python
