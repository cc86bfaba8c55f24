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
#include "session/web_files.h"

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
Request jobOf(const Path& file, const dict& keywords, handle inputs) {
  auto request = requestOf<Request>(keywords, file);
  request.inputs = filesOf(inputs);
  return request;
}

template <typename Result, typename Request>
dict answer(Result (*call)(const Request&), const Request& request, handle workspace,
            const char* fallback = "Error") {
  return objectOf(unlocked(fallback, [&] { return toJson(call(request)); }, workspace));
}

/// Has `submit` start the trial on an executor, and waits for its future.
Measurement measureThrough(handle submit, const std::string& device, const Trial& trial) {
  nb::gil_scoped_acquire held;
  try {
    nb::object future = submit(device, encode(trial));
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

/// `metric` takes each output as its name, type, sizes and a copy of its bytes.
double scoreThrough(handle metric, const Path& sample, size_t position,
                    const std::vector<NamedTensor>& outputs) {
  nb::gil_scoped_acquire held;
  nb::list described;
  for (const auto& [name, value] : outputs)
    described.append(nb::make_tuple(name, decoded(nameOf(value.type())), tupleOf(value.dims()),
                                    nb::bytearray(value.bytes().data(), value.bytes().size())));
  return nb::cast<double>(metric(sample, position, described));
}

} // namespace

void bindSession(nb::module_& module) {
  module.def("module_extension", [](const dict& keywords) {
    auto request = requestOf<CompileRequest>(keywords);
    return unlocked("CompileError", [&] { return moduleExtension(request); });
  });
  module.def("copy_wasm", [](const Path& from, const Path& to) {
    attend("Error", [&] { writeWebFiles(from, to); });
  });
  module.def("compile", [](handle workspace, const Path& file, const dict& keywords,
                           const Path& output, handle examples) {
    auto request = requestOf<CompileRequest>(keywords, file);
    request.output = output;
    request.examples = filesOf(examples);
    attend("CompileError", [&] { compile(request); }, workspace);
  });
  module.def("inspect", [](handle workspace, const Path& file, const dict& keywords) {
    return answer(inspect, requestOf<InspectRequest>(keywords, file), workspace, "CompileError");
  });
  module.def("bench", [](handle workspace, const Path& file, const dict& keywords, handle inputs) {
    auto request = jobOf<BenchRequest>(file, keywords, inputs);
    return timesTokens(request) ? answer(benchTokens, request, workspace)
                                : answer(bench, request, workspace);
  });
  module.def("check", [](handle workspace, const Path& file, const dict& keywords, handle inputs) {
    auto request = jobOf<CheckRequest>(file, keywords, inputs);
    CheckResult result = unlocked("Error", [&] { return check(request); }, workspace);
    dict found = objectOf(toJson(result));
    if (const std::optional<Error>& error = result.mismatch)
      raise(nb::module_::import_("wherry._errors")
                .attr("MismatchError")(workspace.attr("named")(std::string(error->what())),
                                       error->hint(), found));
    return found;
  });
  module.def("quantize",
             [](handle workspace, const Path& file, const dict& keywords, const Path& calibrate,
                const Path& output, std::optional<nb::callable> metric) {
               auto request = requestOf<QuantizeRequest>(keywords, file);
               request.calibrate = calibrate;
               request.output = output;
               if (metric)
                 request.metric = std::bind_front(scoreThrough, handle(*metric));
               return answer(session::quantize, request, workspace);
             });
  module.def("tune", [](handle workspace, const Path& file, const dict& keywords, handle inputs,
                        const Path& records, std::optional<nb::callable> submit) {
    auto request = jobOf<TuneRequest>(file, keywords, inputs);
    request.records = records;
    if (submit)
      request.elsewhere = std::bind_front(measureThrough, handle(*submit));
    return answer(session::tune, request, workspace);
  });
  module.def("measure", [](handle workspace, const Path& file, const dict& keywords, handle inputs,
                           const std::string& trial) {
    auto request = jobOf<JobRequest>(file, keywords, inputs);
    auto measure = [&] { return encode(TestBench(request).measure(decodeTrial(trial))); };
    return unlocked("Error", measure, workspace);
  });
  module.def("targets", [] {
    return objectOf<nb::list>(unlocked("Error", [] { return toJson(driver::listTargets()); }));
  });
  module.def("takes_token", [](const std::string& on) { return takesToken(on); });
}

} // namespace wherry::python
