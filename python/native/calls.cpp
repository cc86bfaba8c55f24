#include "python/native/calls.h"

#include "base/options/import.h"
#include "base/text.h"
#include "driver/progress.h"

#include <fmt/format.h>

#include <algorithm>

namespace wherry::python {
namespace {

constexpr std::pair<ErrorKind, const char*> kExceptions[] = {
    {ErrorKind::Usage, "UsageError"},
    {ErrorKind::NeedsSizes, "NeedsSizesError"},
    {ErrorKind::Crash, "CompilerCrashError"},
    {ErrorKind::Compile, "CompileError"},
    {ErrorKind::Module, "ModuleError"},
    {ErrorKind::Input, "InputError"},
    {ErrorKind::Device, "DeviceError"},
    {ErrorKind::Mismatch, "MismatchError"},
    {ErrorKind::NeedsValues, "NeedsValuesError"}};

nb::object imported(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

bool isText(nb::handle value) {
  return nb::isinstance<nb::str>(value) || nb::hasattr(value, "__fspath__");
}

Argument argumentOf(const std::string& keyword, nb::handle value) {
  if (isText(value))
    return {keyword, encoded(value)};
  Argument argument{.option = keyword, .numbers = std::vector<double>()};
  nb::object iterator = nb::steal(PyObject_GetIter(value.ptr()));
  PyErr_Clear();
  nb::list items = iterator ? nb::list() : nb::list(nb::make_tuple(value));
  if (PyRange_Check(value.ptr()) && keyword == "dim")
    items = nb::list(nb::make_tuple(value.attr("start"), value.attr("stop") - nb::int_(1)));
  else if (iterator)
    items.extend(iterator);
  for (nb::handle item : items) {
    argument.numbers->push_back(PyFloat_AsDouble(item.ptr()));
    if (PyErr_Occurred() || PyBool_Check(item.ptr())) {
      PyErr_Clear();
      throw UsageError(format("{} cannot be {}", keyword, nb::repr(value).c_str()));
    }
  }
  return argument;
}

void read(const Options& options, const Option& option, nb::handle value) {
  std::string keyword = option.keyword();
  if (value.is_none() || value.is(Py_False))
    return;
  if (option.arity == Arity::None) {
    if (!value.is(Py_True))
      throw UsageError(format("{} cannot be {}", keyword, nb::repr(value).c_str()),
                       "give True or False");
    return options.set(option, {keyword});
  }
  std::vector<Argument> arguments = argumentsOf(keyword, value);
  if (option.arity == Arity::One && arguments.size() > 1)
    throw UsageError(format("{} takes one value", keyword), "give it a " + option.annotation);
  for (const Argument& argument : arguments)
    options.set(option, argument);
}

} // namespace

void attend(const char* fallback, const std::function<void()>& work, nb::handle workspace) {
  auto named = [&](const std::string& text) -> nb::object {
    return workspace ? workspace.attr("named")(decoded(text)) : decoded(text);
  };
  std::optional<nb::python_error> raised;
  auto say = [&](const char* function, const std::string& text) {
    nb::gil_scoped_acquire held;
    try {
      imported("wherry._progress", function)(named(text));
    } catch (nb::python_error& exception) {
      raised.emplace(std::move(exception));
    }
  };
  auto cancelled = [&] {
    if (!raised && signalled()) {
      nb::gil_scoped_acquire held;
      raised.emplace();
    }
    return raised.has_value();
  };
  try {
    restartSignalTimer();
    nb::gil_scoped_release released;
    watch({[&](Level, const std::string& text) { say("warn", text); },
           [&](const std::string& text) { say("show", text); }, cancelled},
          work);
  } catch (const Error& error) {
    if (!raised) {
      auto row = std::ranges::find(kExceptions, error.kind(), [](auto row) { return row.first; });
      nb::object type =
          imported("wherry._errors", row == std::end(kExceptions) ? fallback : row->second);
      nb::object exception = type(named(error.what()), named(error.hint()));
      if (const auto* needs = dynamic_cast<const NeedsValues*>(&error))
        exception.attr("inputs") = needs->inputs;
      PyErr_SetObject(type.ptr(), exception.ptr());
      raised.emplace();
    }
  }
  if (raised)
    throw nb::python_error(std::move(*raised));
}

Error errorOf(const nb::python_error& exception) {
  nb::handle value = exception.value();
  if (!exception.matches(imported("wherry._errors", "Error")))
    return Error(encoded(nb::repr(value)));
  auto row = std::ranges::find_if(kExceptions, [&](auto row) {
    return exception.matches(imported("wherry._errors", row.second));
  });
  return {row == std::end(kExceptions) ? ErrorKind::Failure : row->first,
          encoded(value.attr("message")), encoded(value.attr("hint"))};
}

std::string encoded(nb::handle text) {
  PyObject* converted = nullptr;
  if (!PyUnicode_FSConverter(text.ptr(), static_cast<void*>(&converted)))
    throw nb::python_error();
  return nb::steal<nb::bytes>(converted).c_str();
}

std::vector<Argument> argumentsOf(const std::string& keyword, nb::handle value) {
  std::vector<Argument> arguments;
  if (nb::hasattr(value, "items")) {
    for (nb::handle item : value.attr("items")()) {
      nb::object key = item[0], given = item[1];
      arguments.emplace_back(argumentOf(keyword, given)).key = encoded(nb::str(nb::handle(key)));
    }
    return arguments;
  }
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr()) && !PyAnySet_Check(value.ptr()))
    return {argumentOf(keyword, value)};
  for (nb::handle item : value) {
    if (!isText(item))
      return {argumentOf(keyword, value)};
    arguments.push_back(argumentOf(keyword, item));
  }
  return arguments;
}

void readKeywords(const Options& options, const nb::dict& keywords) {
  try {
    for (auto [key, value] : keywords) {
      std::string keyword = encoded(key);
      auto option = std::ranges::find(options.rows, keyword, &Option::keyword);
      // What a command requires, a function takes by position.
      if (option != options.rows.end() && !option->required) {
        read(options, *option, value);
        continue;
      }
      std::vector<std::string> known;
      for (const Option& row : options.rows)
        if (!row.required)
          known.push_back(row.keyword());
      throw UsageError(format("{} is not a keyword of this function", quote(keyword)),
                       format("{}it takes {}", suggest(keyword, {known.begin(), known.end()}),
                              fmt::join(known, ", ")));
    }
  } catch (const Error& error) {
    raise("UsageError", error.what(), error.hint());
  }
}

} // namespace wherry::python
