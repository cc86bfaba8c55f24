#include "compiler/methods.h"

#include "base/module/state.h"
#include "base/text.h"
#include "compiler/graph/summary.h"
#include "compiler/import/common/functions.h"
#include "compiler/import/import.h"
#include "compiler/import/pretrained/pretrained.h"
#include "compiler/import/tflite/signatures.h"
#include "compiler/memory/state.h"

#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

using Sources = std::vector<MethodSource>;

constexpr size_t kMostMethods = 64;

void addSources(const std::string& word, const Path& model, const CompileOptions& options,
                Sources& sources) {
  auto [name, own] = splitMethod(word);
  Path path = own.empty() ? model : own;
  std::unique_ptr<Pretrained> pretrained = openPretrained(path);
  std::vector<std::string> signatures =
      pretrained ? join(pretrained->methods(), pretrained->extraMethods()) : signaturesOf(path);
  if (own.empty() && signatures.empty())
    throw UsageError(format("--method {} names no model, and {} has no signatures", quote(word),
                            quote(path.string())),
                     "write it as --method NAME=MODEL");
  for (const std::string& each : name == "*" && own.empty() ? signatures : std::vector{name}) {
    MethodSource& source = sources.emplace_back(MethodSource{each, path, options});
    if (own.empty() || (options.signature.empty() && llvm::is_contained(signatures, each)))
      source.options.signature = each;
  }
}

/// A name is part of C symbols, and in capitals of macros.
void checkNames(const Sources& sources) {
  if (sources.size() > kMostMethods)
    throw UsageError(
        format("there are {} methods, and the limit is {}", sources.size(), kMostMethods),
        "make several modules");
  std::set<std::string> taken;
  for (const MethodSource& source : sources) {
    if (!isCIdentifier(source.name))
      throw UsageError(format("{} cannot be the name of a method", quote(source.name)),
                       "use a letter and then letters, digits and underscores; for a signature, "
                       "write --method NAME=MODEL --signature KEY");
    if (!taken.insert(llvm::StringRef(source.name).upper()).second)
      throw UsageError(format("there are two methods named {}", quote(source.name)),
                       "give each a name that differs in more than its capitals");
  }
}

/// The method that METHOD:NAME is for, and the name; or no method and all of `key`.
std::pair<MethodSource*, std::string> addressee(const std::string& key, Sources& sources) {
  for (MethodSource& source : sources)
    if (key.starts_with(source.name + ":"))
      return {&source, key.substr(source.name.size() + 1)};
  return {nullptr, key};
}

/// Gives each option that names an input or a dimension to the methods that have one of that name.
void shareOut(const CompileOptions& options, Sources& sources) {
  auto forEachTable = [](auto visit) {
    visit(&ImportOptions::shapes);
    visit(&ImportOptions::dims);
    visit(&ImportOptions::frozen);
    visit(&ImportOptions::cameras);
  };
  bool anyShared = false;
  forEachTable([&](auto table) {
    for (MethodSource& source : sources)
      (source.options.*table).clear();
    for (const auto& [key, value] : options.*table) {
      auto [source, name] = addressee(key, sources);
      anyShared |= !source;
      if (source)
        (source->options.*table)[name] = value;
    }
  });
  for (auto cut : {&ImportOptions::cutInputs, &ImportOptions::cutOutputs})
    for (MethodSource& source : sources) {
      (source.options.*cut).clear();
      for (const std::string& key : options.*cut)
        if (auto [meant, name] = addressee(key, sources); !meant || meant == &source)
          (source.options.*cut).push_back(name);
    }

  std::multimap<std::string, MethodSource*> owners;
  for (MethodSource& source : sources) {
    // What a method has been given by name may be all that hides one of its dimensions.
    CompileOptions open = source.options;
    open.dims.clear();
    for (const TensorInfo& input : anyShared&& sources.size() > 1 ? importInputs(source.model, open)
                                                                  : std::vector<TensorInfo>()) {
      owners.emplace(input.name, &source);
      for (const Size& size : input.shape)
        if (const Size::Atom* symbol = size.asSymbol())
          owners.emplace(symbol->name, &source);
    }
  }
  // A name that nobody owns goes to all, whose importers then explain it.
  forEachTable([&](auto table) {
    for (const auto& [key, value] : options.*table)
      for (MethodSource& source : sources)
        if (auto own = llvm::make_second_range(llvm::make_range(owners.equal_range(key)));
            !addressee(key, sources).first && (own.empty() || llvm::is_contained(own, &source)))
          (source.options.*table).emplace(key, value);
  });
}

/// Gives the methods of each pretrained model the states that it has for them.
void addStates(Sources& sources) {
  for (MethodSource& source : sources) {
    std::unique_ptr<Pretrained> model = openPretrained(source.model);
    if (!model)
      continue;
    std::vector<std::string> methods;
    for (const MethodSource& other : sources)
      if (const std::string& key = other.options.signature; other.model == source.model)
        methods.push_back(key.empty() ? model->methods().front() : key);
    source.states = model->states(methods);
  }
}

/// The options as if --method had named each of the model's own methods, if it has any and none is
/// picked. A shape is then of the first method's input, as those of -i are.
CompileOptions withOwnMethods(const Path& path, CompileOptions options) {
  std::unique_ptr<Pretrained> model =
      options.methods.empty() && options.signature.empty() ? openPretrained(path) : nullptr;
  if (!model)
    return options;
  options.methods = model->methods();
  for (const auto& [name, dims] : std::exchange(options.shapes, {}))
    options.shapes[name.find(':') == name.npos ? options.methods[0] + ":" + name : name] = dims;
  return options;
}

void requireFunctionsUsed(const CompileOptions& options, ArrayRef<Graph> graphs) {
  std::set<uint64_t> called;
  for (Graph graph : graphs)
    for (graph::CustomOp call : graph::operationsOf<graph::CustomOp>(graph))
      called.insert(call.getFunction());
  for (const auto& [name, function] : options.functions)
    if (!called.contains(numberOf(function, options)))
      throw Error(format("--custom names the operator {}, which no output depends on", quote(name)),
                  "spell it as the model does, without its domain");
}

/// One axis for all methods, since they share the state's memory.
void chooseStorage(size_t number, std::vector<ModuleInfo>& methods, ArrayRef<Graph> graphs,
                   bool byRows) {
  std::optional<int64_t> axis;
  for (auto [method, graph] : llvm::zip(methods, graphs)) {
    const StateInfo& own = method.states[number];
    axis = axis ? axis : graph::growingAxisOf(graph, own);
    // An output that gives two states has one layout.
    auto sharesOutput = [&](const StateInfo& other) { return other.output == own.output; };
    byRows &= !own.output || llvm::count_if(method.states, sharesOutput) == 1;
  }
  for (auto [method, graph] : llvm::zip(methods, graphs)) {
    StateInfo& own = method.states[number];
    own.axis = axis;
    own.byRows = axis && byRows;
    graph::declareState(graph, own, /*mayShare=*/byRows);
  }
}

Shape requirementsOf(Graph graph) {
  Shape values;
  for (graph::RequireOp require : graph.getOps<graph::RequireOp>())
    llvm::append_range(values, require.getValues());
  return values;
}

} // namespace

std::vector<MethodSource> methodsOf(const Path& model, const CompileOptions& given) {
  CompileOptions options = withOwnMethods(model, given);
  Sources sources;
  for (const std::string& word : options.methods)
    addSources(word, model, options, sources);
  checkNames(sources);
  if (sources.empty())
    sources.push_back({std::string(kOnlyMethod), model, options});
  else
    shareOut(options, sources);
  addStates(sources);
  return sources;
}

std::vector<ModuleInfo> describeMethods(const std::vector<MethodSource>& sources,
                                        ArrayRef<Graph> graphs, bool byRows) {
  const CompileOptions& options = sources.front().options;
  std::vector<ModuleInfo> methods;
  for (auto [source, graph] : llvm::zip(sources, graphs)) {
    ModuleInfo& method = methods.emplace_back(graph::summarize(graph));
    method.method = source.name;
    method.functions = functionsOf(options);
  }
  requireFunctionsUsed(options, graphs);
  std::vector<std::string> ties = options.states;
  for (const MethodSource& source : sources)
    for (const std::string& tie : source.states)
      if (!llvm::is_contained(ties, tie))
        ties.push_back(tie);
  tieStates(methods, ties);
  for (size_t number = 0; number < methods[0].states.size(); ++number)
    chooseStorage(number, methods, graphs, byRows);
  for (auto [method, graph] : llvm::zip(methods, graphs))
    if (!method.states.empty())
      inferFirstShapes(method, requirementsOf(graph));
  return methods;
}

} // namespace wherry
