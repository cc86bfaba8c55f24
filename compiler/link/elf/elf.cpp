#include "compiler/link/elf/elf.h"

#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ObjectFile.h>

namespace wherry::elf {

void addSuffix(std::vector<Object>& objects, const std::string& suffix) {
  using llvm::cantFail;
  using llvm::object::SymbolRef;
  auto open = [](const Object& object) {
    return cantFail(llvm::object::ObjectFile::createELFObjectFile({object.bytes, "object"}));
  };
  std::map<std::string, std::string> names;
  for (const Object& object : objects) {
    auto file = open(object);
    for (const SymbolRef& symbol : file->symbols())
      if (uint32_t flags = cantFail(symbol.getFlags());
          flags & SymbolRef::SF_Global && !(flags & SymbolRef::SF_Undefined))
        names[cantFail(symbol.getName()).str()] = cantFail(symbol.getName()).str() + suffix;
  }
  llvm::objcopy::ConfigManager config;
  for (const auto& [from, to] : names)
    config.Common.SymbolsToRename[from] = to;
  for (Object& object : objects) {
    std::string renamed;
    llvm::raw_string_ostream stream(renamed);
    cantFail(llvm::objcopy::executeObjcopyOnBinary(config, *open(object), stream));
    object.bytes = std::move(renamed);
  }
}

} // namespace wherry::elf
