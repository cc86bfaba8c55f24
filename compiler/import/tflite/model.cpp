#include "compiler/import/tflite/model.h"

#include "base/options/asked_shape.h"
#include "compiler/graph/summary.h"
#include "compiler/import/common/halves.h"
#include "compiler/import/common/input_shapes.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/tflite/node.h"
#include "compiler/reference/evaluate.h"

#include <llvm/ADT/StringExtras.h>

namespace wherry::tflite_import {
namespace {

const fb::SignatureDef* signatureNamed(const File& file, const std::string& key) {
  if (key.empty())
    return nullptr;
  std::vector<std::string> keys;
  for (const fb::SignatureDef* signature : listOf(file.model().signature_defs())) {
    if (textOf(signature->signature_key()) == key)
      return signature;
    keys.push_back(quote(textOf(signature->signature_key())));
  }
  throw Error(format("it has no signature called {}", quote(key)),
              keys.empty() ? "it has none at all, so leave out --signature"
                           : "its signatures are " + llvm::join(keys, ", "));
}

TensorInfo infoOf(const Declared& tensor) {
  if (tensor.isList())
    throw Error(
        format("tensor {} is a list, which cannot be an input or an output", quote(tensor.name)),
        "stack it into one tensor inside the model");
  TensorInfo info{tensor.name, tensor.type(), {tensor.dims.begin(), tensor.dims.end()}};
  if (tensor.isQuantized() && tensor.scales.size() == 1)
    info.quantization = {tensor.scale(), tensor.zero()};
  return info;
}

void makeNamesDistinct(std::vector<TensorInfo>& tensors) {
  std::set<std::string> taken;
  for (auto [at, tensor] : llvm::enumerate(tensors))
    while (!taken.insert(tensor.name).second)
      tensor.name += format("_{}", at);
}

/// A size that may change is called `batch` on the first axis, and NAME_AXIS on the others.
std::string dimensionName(const std::string& input, size_t axis) {
  std::string name = llvm::isAlpha(input[0]) ? "" : "input";
  for (char c : input.substr(0, 48))
    name += llvm::isAlnum(c) ? c : '_';
  return format("{}_{}", name, axis);
}

/// Sizes are the stored ones unless `options` say otherwise. As in LiteRT, --shape may change any.
std::vector<Shape> shapesOf(const std::vector<TensorInfo>& inputs,
                            const std::vector<Dims>& signatures, ImportOptions options) {
  std::vector<DeclaredInput> declared;
  std::map<std::string, int64_t> stored;
  std::set<std::string> given;
  for (auto [input, signature] : llvm::zip(inputs, signatures)) {
    std::optional<AskedShape> asked;
    if (options.shapes.contains(input.name))
      asked.emplace(unpackShape(options.shapes[input.name])).requireTypeOf(input);
    if (options.frozen.contains(input.name))
      asked = unpackShape(options.frozen[input.name].dims());
    auto& shape = declared.emplace_back(input.name).shape.emplace();
    for (auto [axis, size] : llvm::enumerate(evaluate(input.shape))) {
      if (signature[axis] >= 0 && size >= 0) {
        shape.emplace_back(asked && axis < asked->sizes.size() ? asked->sizes[axis] : size);
        continue;
      }
      int64_t usual = size < 0 ? 1 : size;
      std::string name = axis == 0 && stored.emplace("batch", usual).first->second == usual
                             ? "batch"
                             : dimensionName(input.name, axis);
      while (stored.emplace(name, usual).first->second != usual)
        name += '_';
      shape.emplace_back(name);
      if (asked)
        given.insert(name);
    }
  }
  for (const auto& [name, size] : stored)
    if (!given.contains(name) && !options.dims.contains("*"))
      options.dims.emplace(name, Range{size, size});
  return resolveInputShapes(declared, options);
}

class Model {
public:
  Model(std::string_view contents, const ImportOptions& options)
      : options_(options), file_(contents), signature_(signatureNamed(file_, options.signature)),
        entry_(signature_ ? signature_->subgraph_index() : 0), main_(file_.subgraph(entry_)),
        variables_(file_, entry_) {
    initializeVariables();
    choosePart();
    std::vector<Dims> signatures;
    for (int64_t tensor : part_.inputs) {
      inputs_.push_back(named(tensor, signature_ ? signature_->inputs() : nullptr));
      signatures.push_back(file_.declared(main_, tensor).signature);
    }
    for (const TensorInfo& state : states("state_in/"))
      signatures.push_back(evaluate(inputs_.emplace_back(state).shape));
    makeNamesDistinct(inputs_);
    for (auto [input, shape] : llvm::zip(inputs_, shapesOf(inputs_, signatures, options)))
      input.shape = shape;
    for (TensorInfo& input : inputs_)
      if (input.initial &&
          !(input.shape == Shape(input.initial->dims().begin(), input.initial->dims().end())))
        throw Error(format("the shape of the state {} cannot change", quote(input.name)),
                    "convert the model again with that shape");
  }

  std::vector<TensorInfo> inputs() const {
    std::vector<TensorInfo> free = inputs_;
    std::erase_if(free, [&](const auto& input) { return options_.frozen.contains(input.name); });
    return free;
  }

  Graph import(mlir::ModuleOp module) const {
    std::vector<TensorInfo> outputs;
    for (int64_t tensor : part_.outputs)
      outputs.push_back(named(tensor, signature_ ? signature_->outputs() : nullptr));
    for (const TensorInfo& state : states("state_out/"))
      outputs.emplace_back(state).initial.reset();
    if (outputs.empty())
      throw Error("it has no outputs", kDamaged);
    makeNamesDistinct(outputs);

    Graph graph = startGraph(module, inputs());
    Builder g(module.getContext(), &graph.front());
    Values arguments;
    unsigned free = 0;
    for (const TensorInfo& input : inputs_)
      arguments.push_back(options_.frozen.contains(input.name)
                              ? g.constant(options_.frozen.at(input.name))
                              : graph.getArgument(free++));
    Walk walk(file_, variables_, options_, g);
    auto states = arguments.begin() + part_.inputs.size(), next = states;
    for (auto [variable, value] : llvm::zip(variables_.all, walk.state))
      if (variable.initial)
        value = variable.isState() ? *next++ : g.constant(*variable.initial);
    Values results;
    try {
      results = walk.call(entry_, part_, {arguments.begin(), states});
    } catch (Problems& problems) {
      problems.suggestWaysRound(this->states("").empty() ? network() : Network());
      throw;
    }
    for (auto [variable, value] : llvm::zip(variables_.all, walk.state))
      if (variable.isState())
        results.push_back(value);
    finishGraph(graph, results, std::vector<std::string>(results.size()));
    computeInFloat32(graph);
    describeResults(graph, outputs);
    return graph;
  }

private:
  using TensorMaps = flatbuffers::Vector<flatbuffers::Offset<fb::TensorMap>>;

  Network network() const {
    auto namesOf = [&](const Dims& tensors) {
      Names names;
      for (int64_t tensor : tensors)
        if (tensor >= 0 && tensor < std::ssize(part_.names))
          names.push_back(part_.names[tensor]);
      return names;
    };
    Network network{.inputs = namesOf(part_.inputs), .outputs = namesOf(part_.outputs)};
    for (const fb::Operator* op : listOf(main_.operators()))
      network.nodes.push_back({namesOf(listOf(op->inputs())), namesOf(listOf(op->outputs()))});
    return network;
  }

  /// Names every tensor, an input or an output as the signature does, and applies any cut.
  void choosePart() {
    part_ = {listOf(main_.inputs()), listOf(main_.outputs())};
    std::vector<TensorInfo> tensors;
    for (const fb::Tensor* tensor : listOf(main_.tensors()))
      tensors.push_back({textOf(tensor->name()).empty() ? format("tensor{}", tensors.size())
                                                        : textOf(tensor->name())});
    for (const TensorMaps* names : {signature_ ? signature_->inputs() : nullptr,
                                    signature_ ? signature_->outputs() : nullptr})
      for (const fb::TensorMap* entry : listOf(names))
        if (entry->tensor_index() < tensors.size() && !textOf(entry->name()).empty())
          tensors[entry->tensor_index()].name = textOf(entry->name());
    makeNamesDistinct(tensors);
    for (const TensorInfo& tensor : tensors)
      part_.names.push_back(tensor.name);
    Cut cut = isCut(options_) ? cutNetwork(network(), options_) : Cut();
    // An operator that is cut out or has a function keeps no state, but others may share its seed.
    for (bool used : {false, true})
      for (auto [number, op] : llvm::enumerate(listOf(main_.operators())))
        if (used == (!options_.functions.contains(file_.nameOf(*op)) &&
                     (!isCut(options_) || cut.keeps[number])))
          for (size_t variable : variables_.privateTo(entry_, *op))
            variables_.all[variable].used = used;
    if (!isCut(options_))
      return;
    if (!states("").empty())
      throw Error("a TFLite model that has state cannot be cut",
                  "give the operator a C function with --custom, or convert each part by itself");
    auto numbersOf = [&](const Names& names) {
      Dims numbers;
      for (const std::string& name : names)
        numbers.push_back(llvm::find(part_.names, name) - part_.names.begin());
      return numbers;
    };
    part_ = {numbersOf(cut.inputs), numbersOf(cut.outputs), cut.keeps, part_.names};
  }

  TensorInfo named(int64_t tensor, const TensorMaps* names) const {
    TensorInfo info = infoOf(file_.declared(main_, tensor));
    for (const fb::TensorMap* entry : listOf(names))
      if (entry->tensor_index() == tensor && !textOf(entry->name()).empty())
        info.name = textOf(entry->name());
    if (isCut(options_))
      info.name = part_.names[tensor];
    return info;
  }

  std::vector<TensorInfo> states(const std::string& prefix) const {
    std::vector<TensorInfo> states;
    for (const Variable& variable : variables_.all) {
      if (!variable.isState())
        continue;
      const Tensor& first = *variable.initial;
      states.push_back(
          {prefix + variable.name, first.type(), {first.dims().begin(), first.dims().end()}});
      states.back().initial = first;
      if (variable.declared)
        states.back().quantization = infoOf(*variable.declared).quantization;
    }
    return states;
  }

  /// Runs the subgraphs that LiteRT would run once. What they leave unset starts as zero.
  void initializeVariables() {
    // A model that only fills tables of text there can still be cut.
    if (!variables_.initializers.empty() && !variables_.all.empty()) {
      mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
      context.loadDialect<GraphDialect, mlir::func::FuncDialect>();
      mlir::OwningOpRef module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context)));
      Graph graph = startGraph(*module, {});
      Builder g(&context, &graph.front());
      Walk walk(file_, variables_, options_, g);
      for (int64_t subgraph : variables_.initializers)
        walk.call(subgraph, {});
      Values set = walk.state;
      std::erase(set, nullptr);
      finishGraph(graph, set, std::vector<std::string>(set.size()));
      Bindings none;
      std::vector<Tensor> values =
          reference::evaluate(graph, {}, none, [](Operation*, const Tensor&) {});
      auto next = values.begin();
      for (auto [variable, value] : llvm::zip(variables_.all, walk.state))
        if (value)
          variable.initial = *next++;
    }
    // These take memory here and room in the module, but none in the file.
    int64_t room = int64_t{1} << 30;
    for (Variable& variable : variables_.all) {
      if (variable.initial || !variable.declared || !variable.changes || !variable.used)
        continue;
      room -= checkedByteSize(variable.declared->type(), variable.declared->dims);
      if (room < 0)
        throw Error(format("its variables pass the limit of 1 GiB at {}", quote(variable.name)),
                    "convert the model with them as inputs and outputs, and give --state");
      Tensor& first = variable.initial.emplace(variable.declared->type(), variable.declared->dims);
      // LiteRT starts int8 state at its zero point, and any other at 0.
      if (variable.declared->isQuantized() && first.type() == DType::I8)
        std::ranges::fill(first.bytes(), std::byte(variable.declared->zero()));
    }
  }

  const ImportOptions& options_;
  File file_;
  const fb::SignatureDef* signature_;
  int64_t entry_;
  const fb::SubGraph& main_;
  Variables variables_;
  Walk::Part part_;
  std::vector<TensorInfo> inputs_; ///< Frozen ones too.
};

template <typename Work>
auto reporting(const Path& path, Work work) {
  constexpr const char* kHint =
      "check the sizes given for its inputs; docs/tflite.md has the limits";
  return namingFile(path, kHint, [&] {
    try {
      return work();
    } catch (const Problems& problems) {
      problems.report(kHint);
    }
  });
}

} // namespace
} // namespace wherry::tflite_import

namespace wherry {

bool isTflite(std::string_view contents) {
  return contents.size() >= 8 && contents.substr(4, 4) == "TFL3";
}

std::vector<TensorInfo> tfliteInputs(const Path& path, std::string_view contents,
                                     const ImportOptions& options) {
  using namespace tflite_import;
  return reporting(path, [&] { return Model(contents, options).inputs(); });
}

Graph importTflite(mlir::ModuleOp module, const Path& path, std::string_view contents,
                   const ImportOptions& options) {
  using namespace tflite_import;
  return reporting(path, [&] { return Model(contents, options).import(module); });
}

} // namespace wherry
