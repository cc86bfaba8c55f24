#include "runtime/image.h"

#include "runtime/device.h"
#include "runtime/platform/platform.h"

namespace wherry::runtime {
namespace {

/// A module keeps no state, so it takes little more memory than its file has bytes.
constexpr uint64_t kMostBytesBeyondFile = 64 << 20;

enum DynamicTag : uintptr_t {
  kEndTag = 0,
  kNeededTag = 1,
  kHashTag = 4,
  kStringsTag = 5,
  kSymbolsTag = 6,
  kRelaTag = 7,
  kRelaBytesTag = 8,
  kInitTag = 12,
  kRelTag = 17,
  kRelBytesTag = 18,
  kJumpSlotsTag = 23,
  kInitArrayTag = 25,
  kPackedRelTag = 36,
  kTagCount
};

/// The value of each tag in the dynamic section, or 0.
struct Dynamic {
  uintptr_t values[kTagCount];
};

struct Symbol {
#if __SIZEOF_POINTER__ == 8
  uint32_t name;
  uint16_t kind, section;
  uint64_t address, size;
#else
  uint32_t name, address, size;
  uint16_t kind, section;
#endif
};

int accessOf(const Segment& segment) {
  return platform::kRead | (segment.flags & kWritable ? platform::kWrite : 0) |
         (segment.flags & kExecutable ? platform::kExecute : 0);
}

/// Checks that the segments ascend without overlapping, and finds where the last one ends.
wherry_status measureImage(const ElfFile& elf, uint64_t& end, Report& report) {
  uint64_t limit = elf.size() + kMostBytesBeyondFile;
  end = 0;
  for (size_t index = 0; index < elf.segmentCount(); ++index) {
    Segment segment = elf.segment(index);
    if (segment.type == kThreadLocalSegment)
      return report.damaged("it has thread-local storage");
    if (segment.type != kLoadSegment)
      continue;
    if (segment.address < end || segment.address > limit ||
        segment.memoryBytes > limit - segment.address || segment.fileBytes > segment.memoryBytes)
      return report.damaged("a segment is out of place");
    end = segment.address + segment.memoryBytes;
  }
  return end ? WHERRY_OK : report.damaged("it has nothing to load");
}

/// Whether each segment has its pages to itself, and lies in the file as it does in a page.
bool canMap(const ElfFile& elf, size_t page) {
  uint64_t end = 0;
  for (size_t index = 0; index < elf.segmentCount(); ++index) {
    Segment segment = elf.segment(index);
    if (segment.type != kLoadSegment)
      continue;
    if (segment.address < end || (segment.address - segment.offset) & (page - 1))
      return false;
    end = roundUp(segment.address + segment.memoryBytes, page);
  }
  return true;
}

void placeSegment(const ElfFile& elf, const Segment& segment, int file, char* base) {
  size_t lead = segment.address & (platform::pageBytes() - 1);
  char* start = base + segment.address;
  // Mapping fails on a file system mounted noexec, such as Android's shared storage. Copying works.
  if (file >= 0 && !(segment.flags & kWritable) && segment.fileBytes == segment.memoryBytes &&
      platform::mapFile(file, segment.offset - lead, lead + segment.fileBytes, accessOf(segment),
                        start - lead)) {
    platform::prefault(start - lead, lead + segment.fileBytes);
    return;
  }
  __builtin_memcpy(start, elf.contents(segment).data, segment.fileBytes);
  if (segment.flags & kExecutable)
    platform::flushInstructions(start, segment.fileBytes);
}

wherry_status readDynamic(const ElfFile& elf, Dynamic& dynamic, Report& report) {
  struct Entry {
    uintptr_t tag, value;
  };
  Bytes entries;
  for (size_t index = 0; index < elf.segmentCount(); ++index)
    if (elf.segment(index).type == kDynamicSegment)
      entries = elf.contents(elf.segment(index));
  for (size_t at = 0;; at += sizeof(Entry)) {
    auto [tag, value] = entries.read<Entry>(at);
    if (tag == kEndTag)
      return WHERRY_OK;
    if (tag == kNeededTag || tag == kJumpSlotsTag)
      return report.damaged("it depends on another library");
    if (tag == kInitTag || tag == kInitArrayTag || tag == kPackedRelTag)
      return report.damaged("it has initialisers or packed relocations");
    if (tag < kTagCount)
      dynamic.values[tag] = value;
  }
}

/// A relocation is an address and a kind, and then an addend unless that is at the address.
wherry_status relocate(const ElfFile& elf, uintptr_t tableAt, size_t tableBytes, bool withAddends,
                       char* base, Report& report) {
  constexpr size_t kWord = sizeof(uintptr_t);
  Bytes table = elf.at(tableAt).part(0, tableBytes);
  if (table.size != tableBytes)
    return report.damaged("its relocations are out of place");
  for (size_t at = 0; at < table.size; at += (withAddends ? 3 : 2) * kWord) {
    auto address = table.read<uintptr_t>(at);
    Bytes place = elf.at(address, kWritable);
    if (table.read<uintptr_t>(at + kWord) != thisCpu().relativeRelocation || place.size < kWord)
      return report.damaged("it has a relocation that no module has");
    uintptr_t value =
        reinterpret_cast<uintptr_t>(base) +
        (withAddends ? table.read<uintptr_t>(at + 2 * kWord) : place.read<uintptr_t>(0));
    __builtin_memcpy(base + address, &value, kWord);
  }
  return WHERRY_OK;
}

wherry_entry findEntry(const ElfFile& elf, const Dynamic& dynamic, const char* name, char* base) {
  Bytes symbols = elf.at(dynamic.values[kSymbolsTag]),
        strings = elf.at(dynamic.values[kStringsTag]);
  // There are only a few symbols, so the hash table serves just to count them.
  uint64_t count = elf.at(dynamic.values[kHashTag]).read<uint32_t>(4);
  symbols = symbols.part(0, count * sizeof(Symbol));
  for (size_t at = 0; at < symbols.size; at += sizeof(Symbol)) {
    auto symbol = symbols.read<Symbol>(at);
    const char* text = strings.text(symbol.name);
    if (text && equal(text, name) && symbol.section && elf.at(symbol.address, kExecutable).data)
      return reinterpret_cast<wherry_entry>(base + symbol.address);
  }
  return nullptr;
}

wherry_status protectSegments(const ElfFile& elf, char* base, Report& report) {
  size_t page = platform::pageBytes();
  size_t protectedEnd = 0;
  int lastPageAccess = 0;
  for (size_t index = 0; index < elf.segmentCount(); ++index) {
    Segment segment = elf.segment(index);
    if (segment.type != kLoadSegment || !segment.memoryBytes)
      continue;
    size_t begin = segment.address & -page,
           end = roundUp(segment.address + segment.memoryBytes, page);
    int access = accessOf(segment);
    // Where pages are larger than the module was linked for, neighbours share one.
    int firstPageAccess = begin < protectedEnd ? access | lastPageAccess : access;
    long result = platform::protectPages(base + begin, end - begin, access);
    if (result >= 0 && firstPageAccess != access)
      result = platform::protectPages(base + begin, page, firstPageAccess);
    if (result < 0) {
      report.hint.add("a security policy may forbid code in memory; load the module by its path, "
                      "from a folder where programs may run");
      return report.fail(WHERRY_ERROR_RESOURCES, "cannot make ", report.subject,
                         " executable: ", platform::errorText(result));
    }
    lastPageAccess = end - begin == page ? firstPageAccess : access;
    protectedEnd = end;
  }
  return WHERRY_OK;
}

} // namespace

wherry_status loadImage(const ElfFile& elf, int file, Image& image, Report& report) {
  if (elf.machine() != thisCpu().elfMachine)
    return report.damaged("its ELF header and its manifest name different architectures");
  uint64_t end = 0;
  Dynamic dynamic = {};
  WHERRY_TRY(measureImage(elf, end, report));
  WHERRY_TRY(readDynamic(elf, dynamic, report));

  image.bytes = end;
  image.base = static_cast<char*>(platform::allocatePages(end));
  if (!image.base)
    return report.outOfMemory(end);
  if (!canMap(elf, platform::pageBytes()))
    file = -1;
  for (size_t index = 0; index < elf.segmentCount(); ++index)
    if (elf.segment(index).type == kLoadSegment)
      placeSegment(elf, elf.segment(index), file, image.base);

  const uintptr_t* tags = dynamic.values;
  WHERRY_TRY(relocate(elf, tags[kRelaTag], tags[kRelaBytesTag], true, image.base, report));
  WHERRY_TRY(relocate(elf, tags[kRelTag], tags[kRelBytesTag], false, image.base, report));
  return protectSegments(elf, image.base, report);
}

wherry_status findEntries(const ElfFile& elf, const Image& image, const char* suffix,
                          Entries& entries, Report& report) {
  Dynamic dynamic = {};
  WHERRY_TRY(readDynamic(elf, dynamic, report));
  char plan[32], run[32];
  Text(plan).add(WHERRY_PLAN_SYMBOL, suffix);
  Text(run).add(WHERRY_RUN_SYMBOL, suffix);
  entries = {findEntry(elf, dynamic, plan, image.base), findEntry(elf, dynamic, run, image.base)};
  return entries.plan && entries.run ? WHERRY_OK : report.damaged("its entry points are missing");
}

void unloadImage(Image& image) {
  platform::freePages(image.base, image.bytes);
  image = {};
}

} // namespace wherry::runtime
