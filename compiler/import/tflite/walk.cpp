// Gives each operator of a subgraph, in the file's order, to its importer.
#include "compiler/import/common/functions.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/supported.h"

namespace wherry::tflite_import {
namespace {

/// By name, and whether it is a custom operator's.
const std::map<std::pair<std::string, bool>, Importer>& importers() {
  static const auto table = [] {
    std::map<std::pair<std::string, bool>, Importer> all;
    for (auto family : {activationOperators,
                        arithmeticOperators,
                        complexOperators,
                        controlFlowOperators,
                        detectionOperators,
                        filterBankOperators,
                        flexOperators,
                        indexingOperators,
                        listOperators,
                        lstmOperators,
                        mediaPipeOperators,
                        poolOperators,
                        productOperators,
                        randomOperators,
                        recurrentOperators,
                        reductionOperators,
                        resizeOperators,
                        segmentOperators,
                        shapeOperators,
                        signalOperators,
                        spectrogramOperators,
                        stableHloArithmeticOperators,
                        stableHloIndexingOperators,
                        stableHloReductionOperators,
                        streamOperators})
      for (const Operator& row : family())
        all[{row.name, row.custom}] = row.import;
    return all;
  }();
  return table;
}

constexpr struct {
  std::string_view prefix;
  const char *cause, *cure;
} kRefused[] = {
    {"HASHTABLE", "this operator is part of a hash table of strings", kTextOutside},
    {"SKIP_GRAM", "this operator splits text", kTextOutside},
    {"FlexString", "this custom operator works on text", kTextOutside},
    {"TFText", "this custom operator works on text", kTextOutside},
    {"STABLEHLO_CUSTOM_CALL", "this operator calls code that is not in the file",
     "convert the model without that call"},
    {"CONCAT_EMBEDDINGS", "this operator is retired, and LiteRT has no kernel for it",
     "convert the model again"},
    {"DELEGATE", "this operator holds a delegate's own code",
     "give the model from before the delegate took it"},
    {"edgetpu-custom-op", "this custom operator holds code for an Edge TPU",
     "give the model that the Edge TPU compiler was given"},
    {"ethos-u", "this custom operator holds code for an Ethos-U",
     "give the model that Vela was given"},
    {"Flex", "this custom operator needs TensorFlow itself",
     "convert the model with built-in operators only; docs/tflite.md lists those that work"},
};

/// The converter writes one of TensorFlow's operators with or without "Flex", as it is told to.
std::string tableNameOf(const File& file, const fb::Operator& op) {
  std::string name = file.nameOf(op);
  if (name == "FlexAudioSpectrogram" || name == "FlexMfcc")
    return name.substr(4);
  return importers().contains({"Flex" + name, true}) ? "Flex" + name : name;
}

const Importer& importerOf(const File& file, const fb::Operator& op) {
  std::string name = tableNameOf(file, op);
  bool custom = file.codeOf(op) == fb::BuiltinOperator::CUSTOM;
  if (auto found = importers().find({name, custom}); found != importers().end())
    return found->second;
  for (const auto& [prefix, cause, cure] : kRefused)
    if (name.starts_with(prefix))
      throw UnknownOperator(cause, cure);
  throw UnknownOperator(
      custom ? "this custom operator is not supported" : "this operator is not supported",
      "convert the model with built-in operators only; docs/tflite.md lists those that work");
}

/// Most operators know nothing of complex numbers, blocks or lists, and must not be given them.
Results importNode(Node& node, const Importer& plain) {
  static const Operators controlFlow = controlFlowOperators();
  std::string name = tableNameOf(node.walk.file, node.op);
  if (name.find("TensorList") != std::string::npos ||
      llvm::any_of(controlFlow, [&](const Operator& op) { return op.name == name; }))
    return plain(node);
  std::vector<Declared> tensors;
  for (size_t at = 0; at < node.inputs.size(); ++at)
    if (node.has(at))
      tensors.push_back(node.declared(at));
  for (size_t at = 0; at < node.resultCount(); ++at)
    tensors.push_back(node.result(at));
  if (llvm::any_of(tensors, std::mem_fn(&Declared::isList)))
    throw Error("it cannot take or give a list of tensors", "stack the list first");
  if (llvm::any_of(tensors, std::mem_fn(&Declared::blocks)))
    return importBlockwise(node);
  return llvm::any_of(tensors, std::mem_fn(&Declared::isComplex)) ? importComplex(node, name, plain)
                                                                  : plain(node);
}

/// An operator that --custom binds. Its outputs have their stored shapes.
Results callFunction(Node& node, const Function& function) {
  std::vector<TensorInfo> outputs;
  for (size_t at = 0; at < node.resultCount(); ++at) {
    Declared due = node.result(at);
    outputs.push_back({due.name, due.type(), {due.dims.begin(), due.dims.end()}});
    if (function.likeInput)
      outputs.back().shape = shapeOf(node.input(0));
  }
  const flatbuffers::Vector<uint8_t>* settings = node.op.custom_options();
  return node.g.custom(numberOf(function, node.walk.options),
                       settings ? std::string(settings->begin(), settings->end()) : "", node.inputs,
                       outputs);
}

/// The tensors of one call of a subgraph.
class Scope {
public:
  Scope(Walk& walk, int64_t number)
      : walk_(walk), file_(walk.file), number_(number), subgraph_(file_.subgraph(number)) {}

  Values run(const Walk::Part& part, const Values& arguments) {
    checkLength("its subgraph's list of inputs", part.inputs.size(), arguments.size());
    for (auto [tensor, argument] : llvm::zip(part.inputs, arguments))
      define(tensor, argument);
    std::map<int64_t, Value> given = part.keeps.empty() ? decltype(values_)() : values_;
    Problems problems;
    std::vector<const fb::Operator*> operators = listOf(subgraph_.operators());
    for (auto [number, op] : llvm::enumerate(operators)) {
      if (!part.keeps.empty() && !part.keeps[number])
        continue;
      Dims outputs = listOf(op->outputs());
      std::string name =
          outputs.empty() ? file_.nameOf(*op) : file_.declared(subgraph_, outputs[0]).name;
      std::optional<bool> imported;
      try {
        imported = import(*op, name);
      } catch (const Problems& inside) {
        problems.add(inside);
      } catch (const Error& error) {
        problems.add(file_.nameOf(*op), name, error);
      }
      for (int64_t tensor : outputs) {
        if (!imported && tensor >= 0 && tensor < std::ssize(part.names))
          problems.lose({part.names[tensor]});
        if (imported != true || given.contains(tensor))
          values_[tensor] = given.contains(tensor) ? given[tensor] : nullptr;
      }
    }
    if (!problems.empty())
      throw Problems(std::move(problems));
    Values results;
    for (int64_t tensor : part.outputs)
      results.push_back(valueOf(tensor));
    return results;
  }

private:
  void define(int64_t tensor, Value value) {
    Declared due = file_.declared(subgraph_, tensor);
    if (!due.isResource() && !due.isList() && due.type() != dtypeOf(value))
      throw Error(format("tensor {} is declared as {}, but gets {}", quote(due.name),
                         nameOf(due.type()), nameOf(dtypeOf(value))));
    if (due.isList() && rankOf(value) == 0)
      throw Error(format("tensor {} is declared as a list, but gets none", quote(due.name)));
    values_[tensor] = value;
  }

  /// Null if the operator that gives it has failed.
  Value valueOf(int64_t tensor) {
    if (auto found = values_.find(tensor); found != values_.end())
      return found->second;
    std::optional<size_t> variable = walk_.variables.ofTensor(number_, tensor);
    if (variable && walk_.state[*variable])
      return walk_.state[*variable];
    std::optional<Tensor> data = file_.data(subgraph_, tensor);
    if (!data)
      throw Error(format("nothing gives the tensor {} before it is used",
                         quote(file_.declared(subgraph_, tensor).name)),
                  kDamaged);
    return values_[tensor] = walk_.g.constant(*data);
  }

  /// False if an operator before it has failed.
  bool import(const fb::Operator& op, const std::string& name) {
    auto bound = walk_.options.functions.find(file_.nameOf(op));
    Importer importer = [&](Node& node) { return callFunction(node, bound->second); };
    if (bound == walk_.options.functions.end())
      importer = [plain = importerOf(file_, op)](Node& node) { return importNode(node, plain); };
    // Some subgraphs are read more than once, and so more often the deeper they lie.
    if (++walk_.imported > int64_t{4} * kMaxNodes)
      throw Error("its loops and reductions nest too deep to compile", "split the model");
    walk_.g.setNodeName(name);
    Values inputs;
    for (int64_t tensor : listOf(op.inputs())) {
      inputs.push_back(tensor == -1 ? nullptr : valueOf(tensor));
      if (tensor != -1 && !inputs.back())
        return false;
    }
    Node node(walk_, number_, op, std::move(inputs));
    Values results = importer(node).values;
    checkLength("its list of outputs", node.resultCount(), results.size());
    for (auto [tensor, result] : llvm::zip(listOf(op.outputs()), results))
      define(tensor, walk_.g.withShortSizes(result));
    return true;
  }

  Walk& walk_;
  const File& file_;
  int64_t number_;
  const fb::SubGraph& subgraph_;
  std::map<int64_t, Value> values_;
};

} // namespace

bool isSupported(const File& file, const fb::Operator& op) {
  try {
    return importerOf(file, op) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

Values Walk::call(int64_t subgraph, const Values& arguments) {
  const fb::SubGraph& whole = file.subgraph(subgraph);
  return call(subgraph, {listOf(whole.inputs()), listOf(whole.outputs())}, arguments);
}

Values Walk::call(int64_t subgraph, const Part& part, const Values& arguments) {
  return Scope(*this, subgraph).run(part, arguments);
}

Operators custom(Operators operators) {
  for (Operator& op : operators)
    op.custom = true;
  return operators;
}

Importer sameAs(const char* builtIn) {
  return [=](Node& node) { return importers().at({builtIn, false})(node); };
}

Importer elementwise(const Importer& import) {
  return [import](Node& node) -> Results {
    int rank = 0;
    bool moves = false, alike = node.result().scales.size() <= 1;
    for (size_t at = 0; at < node.inputs.size(); ++at) {
      rank = std::max(rank, rankOf(node.input(at)));
      alike &= node.declared(at).scales.size() <= 1;
    }
    for (Value x : node.inputs)
      moves |= rankOf(x) == rank &&
               (isChannelsLastView(x) || (rank == 4 && isa<mlir::BlockArgument>(x)));
    if (!moves || !alike)
      return import(node);
    for (Value& x : node.inputs)
      x = channelsFirst({node.g, node.g.withRank(x, rank)});
    return channelsLast({node.g, import(node).values[0]});
  };
}

} // namespace wherry::tflite_import
