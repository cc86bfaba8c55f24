#include "runtime/format/image.h"

#include "runtime/device.h"
#include "runtime/platform/platform.h"

namespace wherry::runtime {
namespace {

/// A module keeps no state, so it takes little more memory than its file has bytes.
constexpr uint64_t kMostBytesBeyondFile = 64 << 20;

enum DynamicTag : uintptr_t {
  kNeededTag = 1,
  kRelaTag = 7,
  kRelaBytesTag = 8,
  kInitTag = 12,
  kRelTag = 17,
  kRelBytesTag = 18,
  kJumpSlotsTag = 23,
  kInitArrayTag = 25,
  kPackedRelTag = 36,
};

int accessOf(const Segment& segment) {
  return platform::kRead | (segment.flags & kWritable ? platform::kWrite : 0) |
         (segment.flags & kExecutable ? platform::kExecute : 0);
}

/// Checks that the segments ascend without overlapping, and finds where the last one ends.
wherry_status measureImage(const ElfFile& elf, uint64_t& end, Report& report) {
  uint64_t limit = elf.bytes().size + kMostBytesBeyondFile;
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

wherry_status placeSegment(const ModuleFile& file, const Segment& segment, char* base,
                           Report& report) {
  char* start = base + segment.address;
  size_t lead = segment.address & (platform::pageBytes() - 1);
  platform::preferHugePages(start - lead, lead + segment.fileBytes);
  if (Segment weights = file.elf().weights(); weights.type && weights.address == segment.address)
    return file.readWeights(start, report);
  __builtin_memcpy(start, file.elf().contents(segment).data, segment.fileBytes);
  if (segment.flags & kExecutable)
    platform::flushInstructions(start, segment.fileBytes);
  return WHERRY_OK;
}

wherry_status checkStandsAlone(const ElfFile& elf, Report& report) {
  if (elf.dynamic(kNeededTag) || elf.dynamic(kJumpSlotsTag))
    return report.damaged("it depends on another library");
  if (elf.dynamic(kInitTag) || elf.dynamic(kInitArrayTag) || elf.dynamic(kPackedRelTag))
    return report.damaged("it has initialisers or packed relocations");
  return WHERRY_OK;
}

/// A relocation is an address and a kind, and then an addend unless that is at the address.
wherry_status relocate(const ElfFile& elf, bool withAddends, char* base, Report& report) {
  constexpr size_t kWord = sizeof(uintptr_t);
  uint64_t tableBytes = elf.dynamic(withAddends ? kRelaBytesTag : kRelBytesTag);
  Bytes table = elf.at(elf.dynamic(withAddends ? kRelaTag : kRelTag)).part(0, tableBytes);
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

wherry_entry findEntry(const ElfFile& elf, const char* name, const char* suffix, char* base) {
  char whole[32];
  uint64_t address = elf.symbol(Text(whole).add(name, suffix).text());
  return address && elf.at(address, kExecutable).data
             ? reinterpret_cast<wherry_entry>(base + address)
             : nullptr;
}

wherry_status protectSegments(const ModuleFile& file, char* base, Report& report) {
  const ElfFile& elf = file.elf();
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
    // A policy that forbids running what was written as data may still allow a file's code.
    if (result < 0 && file.descriptor() >= 0 && canMap(elf, page) &&
        platform::mapFile(file.descriptor(), segment.offset & -page, end - begin, access,
                          base + begin))
      result = 0;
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

wherry_status loadImage(const ModuleFile& file, Image& image, Report& report) {
  const ElfFile& elf = file.elf();
  if (elf.machine() != thisCpu().elfMachine)
    return report.damaged("its ELF header and its manifest name different architectures");
  uint64_t end = 0;
  WHERRY_TRY(measureImage(elf, end, report));
  WHERRY_TRY(checkStandsAlone(elf, report));

  image.bytes = end;
  image.base = static_cast<char*>(platform::allocateSmallPages(end));
  if (!image.base)
    return report.outOfMemory(end);
  for (size_t index = 0; index < elf.segmentCount(); ++index)
    if (elf.segment(index).type == kLoadSegment)
      WHERRY_TRY(placeSegment(file, elf.segment(index), image.base, report));
  WHERRY_TRY(relocate(elf, /*withAddends=*/true, image.base, report));
  WHERRY_TRY(relocate(elf, /*withAddends=*/false, image.base, report));
  return protectSegments(file, image.base, report);
}

wherry_status findEntries(const ElfFile& elf, const Image& image, const char* suffix,
                          Entries& entries, Report& report) {
  entries = {findEntry(elf, WHERRY_PLAN_SYMBOL, suffix, image.base),
             findEntry(elf, WHERRY_RUN_SYMBOL, suffix, image.base)};
  return entries.plan && entries.run ? WHERRY_OK : report.damaged("its entry points are missing");
}

void unloadImage(Image& image) {
  platform::freePages(image.base, image.bytes);
  image = {};
}

} // namespace wherry::runtime
