#include "compiler/import/outline.h"

#include "compiler/import/tflite/file.h"
#include "compiler/import/tflite/supported.h"

#include <llvm/ADT/StringRef.h>

#include <map>

namespace wherry {

using namespace tflite_import;

namespace {

using TensorMaps = flatbuffers::Vector<flatbuffers::Offset<fb::TensorMap>>;

std::vector<Outline::Port> portsOf(const File& file, const fb::SubGraph& subgraph,
                                   const Dims& tensors, const TensorMaps* names) {
  std::vector<Outline::Port> ports;
  for (int64_t tensor : tensors) {
    Declared declared = file.declared(subgraph, tensor);
    Outline::Port port{declared.name,
                       llvm::StringRef(fb::EnumNameTensorType(declared.stored)).lower()};
    for (const fb::TensorMap* entry : listOf(names))
      if (entry->tensor_index() == tensor && !textOf(entry->name()).empty())
        port.name = textOf(entry->name());
    auto& shape = port.shape.emplace();
    for (int64_t size : declared.signature)
      shape.push_back(size < 0 ? Outline::Port::Dimension("") : size);
    ports.push_back(port);
  }
  return ports;
}

} // namespace

Outline outlineOfTflite(std::string_view contents, const std::string& key) {
  File file(contents);
  const fb::SignatureDef* signature = nullptr;
  for (const fb::SignatureDef* each : listOf(file.model().signature_defs()))
    signature = !key.empty() && textOf(each->signature_key()) == key ? each : signature;
  const fb::SubGraph& main = file.subgraph(signature ? signature->subgraph_index() : 0);
  Outline outline{
      portsOf(file, main, listOf(main.inputs()), signature ? signature->inputs() : nullptr),
      portsOf(file, main, listOf(main.outputs()), signature ? signature->outputs() : nullptr)};

  std::map<std::pair<std::string, std::string>, Outline::Operator> operators;
  for (const fb::SubGraph* subgraph : listOf(file.model().subgraphs()))
    for (const fb::Operator* op : listOf(subgraph->operators())) {
      std::string name = file.nameOf(*op);
      std::string domain = file.codeOf(*op) == fb::BuiltinOperator::CUSTOM ? "custom" : "";
      Outline::Operator& row = operators[{domain, name}];
      row = {name, domain, row.count + 1, row.count > 0 ? row.supported : isSupported(file, *op)};
    }
  for (const auto& [name, row] : operators)
    outline.operators.push_back(row);
  return outline;
}

} // namespace wherry
