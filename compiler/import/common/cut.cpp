#include "compiler/import/common/cut.h"

#include "base/text.h"
#include "compiler/import/common/ways_round.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

using NameSet = std::set<std::string>;

class Wiring {
public:
  explicit Wiring(const Network& network) : nodes_(network.nodes) {
    for (auto [at, node] : llvm::enumerate(nodes_)) {
      for (const std::string& name : node.gives)
        giver_[name] = at;
      for (const std::string& name : node.reads)
        readers_[name].push_back(at);
    }
  }

  bool isGiven(const std::string& name) const { return giver_.contains(name); }

  /// `tensors` and all that they depend on, but not through `stops`.
  NameSet behind(Names tensors, const NameSet& stops = {}) const {
    return reach(std::move(tensors), [&](const std::string& name, Names& next) {
      if (isGiven(name) && !stops.contains(name))
        llvm::append_range(next, nodes_[giver_.at(name)].reads);
    });
  }

  /// `tensors` and all that depend on them.
  NameSet after(Names tensors) const {
    return reach(std::move(tensors), [&](const std::string& name, Names& next) {
      if (auto readers = readers_.find(name); readers != readers_.end())
        for (size_t reader : readers->second)
          llvm::append_range(next, nodes_[reader].gives);
    });
  }

private:
  template <typename Step>
  static NameSet reach(Names waiting, Step step) {
    NameSet reached;
    while (!waiting.empty()) {
      std::string name = std::move(waiting.back());
      waiting.pop_back();
      if (reached.insert(name).second)
        step(name, waiting);
    }
    return reached;
  }

  const std::vector<Network::Node>& nodes_;
  std::map<std::string, size_t> giver_;
  std::map<std::string, std::vector<size_t>> readers_;
};

bool meets(const Names& names, const NameSet& set) {
  return llvm::any_of(names, [&](const std::string& name) { return set.contains(name); });
}

void addOnce(Names& names, const std::string& name) {
  if (!llvm::is_contained(names, name))
    names.push_back(name);
}

std::vector<std::string_view> tensorsOf(const Network& network) {
  std::vector<std::string_view> names(network.inputs.begin(), network.inputs.end());
  for (const Network::Node& node : network.nodes)
    names.insert(names.end(), node.gives.begin(), node.gives.end());
  return names;
}

/// A word is one name if a tensor has it, since a name may hold commas.
Names namesIn(const Names& words, const char* flag, const Network& network, const Wiring& wiring) {
  auto exists = [&](const std::string& name) {
    return wiring.isGiven(name) || llvm::is_contained(network.inputs, name);
  };
  Names names;
  for (const std::string& word : words) {
    llvm::SmallVector<llvm::StringRef> parts{word};
    if (!exists(word))
      parts = llvm::to_vector(llvm::split(word, ','));
    for (llvm::StringRef part : parts) {
      if (!exists(part.str()))
        throw Error(
            format("{} names {}, which is neither an input nor the result of a node", flag,
                   quote(part.str())),
            suggest(part, tensorsOf(network)) +
                "give a tensor's name, and not a node's; a viewer such as Netron shows them");
      addOnce(names, part.str());
    }
  }
  return names;
}

} // namespace

Cut cutNetwork(const Network& network, const ImportOptions& options) {
  Wiring wiring(network);
  Cut cut{namesIn(options.cutInputs, "--inputs", network, wiring),
          namesIn(options.cutOutputs, "--outputs", network, wiring)};
  NameSet stops(cut.inputs.begin(), cut.inputs.end()), fed = wiring.after(cut.inputs);
  for (const std::string& output : cut.outputs.empty() ? network.outputs : Names())
    if (fed.contains(output))
      cut.outputs.push_back(output);
  NameSet needed = wiring.behind(cut.outputs, stops);
  for (const std::string& input : cut.inputs)
    if (!needed.contains(input))
      throw Error(format("no output of the cut depends on its input {}", quote(input)),
                  "leave it out of --inputs, or name a later tensor with --outputs");
  for (const std::string& input : network.inputs) {
    if (!needed.contains(input) || stops.contains(input))
      continue;
    if (!stops.empty() && !options.frozen.contains(input))
      throw Error(
          format("the cut leaves an input missing: its outputs also depend on {}", quote(input)),
          format("add{}, or else the tensors that are made from it and cross the cut",
                 flagsFor("--inputs", {input})));
    cut.inputs.push_back(input);
  }
  std::erase_if(needed, [&](const std::string& name) { return stops.contains(name); });
  for (const Network::Node& node : network.nodes)
    cut.keeps.push_back(meets(node.gives, needed));
  return cut;
}

Parts partsAround(const Network& network, const std::set<std::string>& lost) {
  Wiring wiring(network);
  Names failed(lost.begin(), lost.end());
  NameSet varying = wiring.after(network.inputs), spoilt = wiring.after(failed),
          earlier = wiring.behind(failed), used = wiring.behind(network.outputs);
  // The last part is what follows a failure and leads to none.
  NameSet last;
  for (const Network::Node& node : network.nodes)
    if (meets(node.gives, spoilt) && meets(node.gives, used) && !meets(node.gives, earlier))
      last.insert(node.gives.begin(), node.gives.end());

  Names outputs, inputs;
  for (const Network::Node& node : network.nodes) {
    for (const std::string& name : meets(node.gives, used) ? node.reads : Names()) {
      if (!varying.contains(name) && !spoilt.contains(name))
        continue;
      if (meets(node.gives, spoilt) && !spoilt.contains(name) && wiring.isGiven(name))
        addOnce(outputs, name);
      if (meets(node.gives, last) && !last.contains(name))
        addOnce(inputs, name);
    }
  }
  for (const std::string& name : network.outputs)
    if (!spoilt.contains(name) && wiring.isGiven(name))
      addOnce(outputs, name);
  return {outputs, inputs};
}

} // namespace wherry
