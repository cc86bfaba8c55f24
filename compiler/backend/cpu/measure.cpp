#include "compiler/backend/cpu/measure.h"

#include "base/size.h"

#include <llvm/Object/ELFObjectFile.h>

namespace wherry {
namespace {

using llvm::cantFail;
using llvm::object::ELFSectionRef;
using llvm::object::ObjectFile;
using llvm::object::SectionRef;
using llvm::object::SymbolRef;

std::unique_ptr<ObjectFile> open(const Object& object) {
  return cantFail(ObjectFile::createELFObjectFile({object.bytes, "object"}));
}

bool isUndefined(const SymbolRef& symbol) {
  return cantFail(symbol.getFlags()) & SymbolRef::SF_Undefined;
}

/// Each function has a section, and any relocation from one to another is taken for a call. That
/// sees the calls of routines that instruction selection adds, and tasks that are passed by
/// address.
class CallGraph {
public:
  explicit CallGraph(int64_t bytesPerCall) : bytesPerCall_(bytesPerCall) {}

  void add(const Object& object) {
    std::unique_ptr<ObjectFile> file = open(object);
    size_t first = nodes_.size();
    nodes_.resize(first + std::distance(file->section_begin(), file->section_end()));
    for (const SymbolRef& symbol : file->symbols()) {
      if (isUndefined(symbol) || cantFail(symbol.getType()) != SymbolRef::ST_Function)
        continue;
      std::string name = cantFail(symbol.getName()).str();
      size_t node = first + cantFail(symbol.getSection())->getIndex();
      auto frame = object.frames.find(name);
      nodes_[node].frame = bytesPerCall_ + (frame == object.frames.end() ? 0 : frame->second);
      if (cantFail(symbol.getFlags()) & SymbolRef::SF_Global)
        globals_[name] = node;
    }
    for (const SectionRef& section : file->sections())
      for (const llvm::object::RelocationRef& relocation : section.relocations()) {
        Node& caller = nodes_[first + cantFail(section.getRelocatedSection())->getIndex()];
        auto symbol = relocation.getSymbol();
        if (symbol == file->symbol_end())
          continue;
        if (isUndefined(*symbol))
          caller.imports.insert(cantFail(symbol->getName()).str());
        else if (auto home = cantFail(symbol->getSection()); home != file->section_end())
          caller.callees.insert(first + home->getIndex());
      }
  }

  int64_t deepest() {
    int64_t most = 0;
    for (size_t node = 0; node < nodes_.size(); ++node)
      most = std::max(most, depth(node));
    return most;
  }

private:
  struct Node {
    int64_t frame = 0;
    std::set<size_t> callees;
    std::set<std::string> imports;
    std::optional<int64_t> depth;
  };

  int64_t depth(size_t index) {
    Node& node = nodes_[index];
    if (node.depth)
      return *node.depth;
    // No code recurses, but a function does refer to itself and to its own jump tables.
    node.depth = 0;
    int64_t below = 0;
    for (size_t callee : node.callees)
      below = std::max(below, depth(callee));
    for (const std::string& name : node.imports)
      if (auto found = globals_.find(name); found != globals_.end())
        below = std::max(below, depth(found->second));
    return *(node.depth = node.frame + below);
  }

  int64_t bytesPerCall_;
  std::vector<Node> nodes_;
  std::map<std::string, size_t> globals_;
};

} // namespace

std::set<std::string> undefinedSymbols(std::span<const Object> objects) {
  std::set<std::string> used, defined;
  for (const Object& object : objects) {
    std::unique_ptr<ObjectFile> file = open(object);
    for (const SymbolRef& symbol : file->symbols()) {
      uint32_t flags = cantFail(symbol.getFlags());
      if ((flags & SymbolRef::SF_Global) && !(flags & SymbolRef::SF_Weak))
        (isUndefined(symbol) ? used : defined).insert(cantFail(symbol.getName()).str());
    }
  }
  std::erase_if(used, [&](const std::string& name) { return defined.contains(name); });
  return used;
}

int64_t codeBytes(std::span<const Object> objects) {
  int64_t total = 0;
  for (const Object& object : objects) {
    std::unique_ptr<ObjectFile> file = open(object);
    for (const ELFSectionRef section : file->sections())
      if (section.getType() == llvm::ELF::SHT_PROGBITS &&
          (section.getFlags() & llvm::ELF::SHF_ALLOC))
        total = roundUp(total, section.getAlignment().value()) + section.getSize();
  }
  return total;
}

int64_t stackBytes(std::span<const Object> objects, const Target& target) {
  // On x86 a call pushes its return address, and a leaf may use 128 bytes below its frame.
  bool x86 = target.family == Family::X86;
  // On Hexagon a frame lies below two saved words, and one that holds vectors is aligned to them.
  CallGraph graph(x86 ? 8 : target.family == Family::Hexagon ? 8 + 128 : 0);
  for (const Object& object : objects)
    graph.add(object);
  return roundUp(graph.deepest() + (x86 ? 128 : 0), 16);
}

} // namespace wherry
