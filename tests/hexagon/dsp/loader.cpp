// A dynamic loader that takes only what the libraries in FastRPC's test/v68 have in common.
#include "runtime/divide.h"
#include "tests/hexagon/dsp/process.h"

namespace wherry::test {
namespace {

struct Segment {
  uint32_t type, offset, address, physical, fileBytes, memoryBytes, flags, alignment;
};
struct Symbol {
  uint32_t name, address, size;
  uint8_t info, other;
  uint16_t section;
};
struct Relocation {
  uint32_t address, info, addend;
};

enum Tag : uint32_t {
  kJumpBytes = 2,
  kHash = 4,
  kStrings = 5,
  kSymbols = 6,
  kRela = 7,
  kRelaBytes = 8,
  kName = 14,
  kJumps = 23,
  kFlags = 30,
  kTags,
  kHexagonVersion = 0x70000001
};

struct Library {
  char* base;
  uint32_t tags[kTags];

  template <typename T>
  T* table(Tag tag) const {
    return reinterpret_cast<T*>(base + tags[tag]);
  }
};

bool place(Library& library, const char* file, size_t bytes) {
  const auto* words = reinterpret_cast<const uint32_t*>(file);
  if (bytes < 52 || words[0] != 0x464C457F || words[4] != (164 << 16 | 3) || words[9] < 0x66)
    return false;
  const auto* segments = reinterpret_cast<const Segment*>(file + words[7]);
  library.base = static_cast<char*>(platform::allocatePages(bytes + (64 << 10)));
  uint32_t loads = 0, version = 0;
  for (const Segment* s = segments; s < segments + (words[11] & 0xFFFF); ++s) {
    if (s->type == 1) {
      if (s->flags != (loads++ ? 6 : 5) || s->alignment != 4096 || (s->address | s->offset) % 4096)
        return false;
      __builtin_memcpy(library.base + s->address, file + s->offset, s->fileBytes);
    }
    for (const uint32_t* entry = words + s->offset / 4; s->type == 2 && entry[0]; entry += 2)
      if (entry[0] == kHexagonVersion)
        version = entry[1];
      else if (entry[0] < kTags)
        library.tags[entry[0]] = entry[1];
  }
  platform::protectPages(library.base, bytes + (64 << 10), 7);
  return loads == 2 && version == 3 && library.tags[kHash] && library.tags[kName];
}

bool relocate(const Library& library, Tag table, Tag bytes) {
  constexpr uint32_t kWord = 6, kGlobalData = 33, kJumpSlot = 34, kRelative = 35, kWeak = 2;
  for (uint32_t at = 0; at < library.tags[bytes] / sizeof(Relocation); ++at) {
    auto [address, info, addend] = library.table<Relocation>(table)[at];
    uint32_t type = info & 0xFF;
    void* value = library.base;
    if (type != kRelative) {
      const Symbol& symbol = library.table<Symbol>(kSymbols)[info >> 8];
      if ((type != kWord && type != kGlobalData && type != kJumpSlot) || symbol.info >> 4 != kWeak)
        return false;
      value = systemSymbol(library.table<char>(kStrings) + symbol.name);
    }
    *reinterpret_cast<uintptr_t*>(library.base + address) =
        reinterpret_cast<uintptr_t>(value) + addend;
  }
  return true;
}

uint32_t elfHash(const char* name) {
  uint32_t hash = 0;
  for (; *name; ++name) {
    hash = (hash << 4) + *name;
    hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
  }
  return hash;
}

} // namespace

void* loadLibrary(const char* file, size_t bytes) {
  constexpr uint32_t kBindNow = 8;
  auto* library = static_cast<Library*>(platform::allocatePages(sizeof(Library)));
  bool loaded = place(*library, file, bytes) && relocate(*library, kRela, kRelaBytes) &&
                relocate(*library, kJumps, kJumpBytes);
  require(!loaded || !library->tags[kJumpBytes] || library->tags[kFlags] & kBindNow,
          "a library that lld has linked is bound at once, as its lazy slots hold zeros");
  return loaded ? library : nullptr;
}

void* librarySymbol(void* handle, const char* name) {
  const auto& library = *static_cast<Library*>(handle);
  const uint32_t* hash = library.table<uint32_t>(kHash);
  const uint32_t *buckets = hash + 2, *chains = buckets + hash[0];
  for (uint32_t at = buckets[runtime::divide(elfHash(name), hash[0]).remainder]; at;
       at = chains[at]) {
    const Symbol& symbol = library.table<Symbol>(kSymbols)[at];
    if (symbol.section && runtime::equal(library.table<char>(kStrings) + symbol.name, name))
      return library.base + symbol.address;
  }
  return nullptr;
}

} // namespace wherry::test
