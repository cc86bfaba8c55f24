#include "runtime/format/elf_file.h"

namespace wherry::runtime {
namespace {

constexpr size_t kMostSegments = 64;

bool startsWith(Bytes bytes, const char* prefix) {
  for (size_t at = 0; prefix[at]; ++at)
    if (bytes.read<char>(at) != prefix[at])
      return false;
  return true;
}

wherry_status truncated(Report& report, size_t size) {
  report.hint.add("copy it again, or compile it again");
  return report.fail(WHERRY_ERROR_FORMAT, report.subject, " is truncated: it ends after ", size,
                     " bytes");
}

wherry_status checkIdentity(Bytes bytes, Report& report) {
  constexpr uint16_t kSharedObject = 3;
  if (bytes.size == 0)
    return notAModule(report, "empty");
  if (startsWith(bytes, "version https://git-lfs")) {
    report.hint.add("fetch the real file with: git lfs pull");
    return report.fail(WHERRY_ERROR_FORMAT, report.subject, " is a Git LFS pointer, not a module");
  }
  if (startsWith(bytes, "!<arch>"))
    return notAModule(report, "a static library, for linking into a program");
  if (!startsWith(bytes, "\177ELF"))
    return notAModule(report, "not an ELF file");
  if (bytes.size < 64)
    return truncated(report, bytes.size);
  if (bytes.data[4] != 1 && bytes.data[4] != 2)
    return report.damaged("its ELF class is unknown");
  if (bytes.data[5] != 1)
    return notAModule(report, "a big-endian ELF file");
  if (bytes.read<uint16_t>(16) != kSharedObject)
    return notAModule(report, "an object file or a program");
  return WHERRY_OK;
}

} // namespace

wherry_status notAModule(Report& report, const char* what) {
  report.hint.add("make a module with: wherry compile MODEL -o MODULE.so");
  return report.fail(WHERRY_ERROR_FORMAT, report.subject, " is not a Wherry module: it is ", what);
}

wherry_status ElfFile::open(Bytes bytes, Report& report) {
  WHERRY_TRY(checkIdentity(bytes, report));
  bytes_ = bytes;
  wide_ = bytes.data[4] == 2;
  struct Counts {
    uint16_t segmentHeaderBytes, segments, sectionHeaderBytes, sections;
  };
  auto counts = bytes.read<Counts>(wide_ ? 54 : 42);
  if (counts.segmentHeaderBytes != segmentHeaderBytes() || counts.segments > kMostSegments)
    return report.damaged("its table of segments is malformed");

  // Nothing reads the section headers, but they come last, so they show any truncation at all.
  segments_ = bytes.part(word(bytes, 28, 32), counts.segments * segmentHeaderBytes());
  if (!segments_.data ||
      !bytes.holds(word(bytes, 32, 40), uint64_t{counts.sections} * counts.sectionHeaderBytes))
    return truncated(report, bytes.size);
  segmentCount_ = counts.segments;
  for (size_t index = 0; index < segmentCount_; ++index)
    if (!contents(segment(index)).data)
      return truncated(report, bytes.size);
  return WHERRY_OK;
}

Segment ElfFile::segment(size_t index) const {
  Bytes header = segments_.part(index * segmentHeaderBytes(), segmentHeaderBytes());
  return {.type = header.read<uint32_t>(0),
          .flags = header.read<uint32_t>(wide_ ? 4 : 24),
          .offset = word(header, 4, 8),
          .address = word(header, 8, 16),
          .fileBytes = word(header, 16, 32),
          .memoryBytes = word(header, 20, 40),
          .alignment = word(header, 28, 48)};
}

Bytes ElfFile::at(uint64_t address, uint32_t flags) const {
  for (size_t index = 0; index < segmentCount_; ++index) {
    Segment candidate = segment(index);
    uint64_t inside = address - candidate.address;
    if (candidate.type == kLoadSegment && address >= candidate.address &&
        inside < candidate.fileBytes && (candidate.flags & flags) == flags)
      return contents(candidate).part(inside, candidate.fileBytes - inside);
  }
  return {};
}

Segment ElfFile::weights() const {
  Segment last = {};
  size_t loaded = 0;
  for (size_t index = 0; index < segmentCount_; ++index)
    if (segment(index).type == kLoadSegment) {
      last = segment(index);
      ++loaded;
    }
  return loaded > 1 && !(last.flags & (kWritable | kExecutable)) ? last : Segment{};
}

uint64_t ElfFile::dynamic(uint64_t tag) const {
  Bytes entries;
  for (size_t index = 0; index < segmentCount_; ++index)
    if (segment(index).type == kDynamicSegment)
      entries = at(segment(index).address);
  for (size_t offset = 0; word(entries, offset, offset); offset += wide_ ? 16 : 8)
    if (word(entries, offset, offset) == tag)
      return word(entries, offset + 4, offset + 8);
  return 0;
}

uint64_t ElfFile::symbol(const char* name) const {
  constexpr uint64_t kHashTag = 4, kStringsTag = 5, kSymbolsTag = 6;
  size_t each = wide_ ? 24 : 16;
  // There are only a few symbols, so the hash table serves just to count them.
  uint64_t count = dynamic(kHashTag) ? at(dynamic(kHashTag)).read<uint32_t>(4) : 0;
  Bytes symbols = at(dynamic(kSymbolsTag)).part(0, count * each),
        strings = at(dynamic(kStringsTag));
  for (size_t offset = 0; offset < symbols.size; offset += each) {
    const char* text = strings.text(symbols.read<uint32_t>(offset));
    bool defined = symbols.read<uint16_t>(offset + (wide_ ? 6 : 14));
    if (text && defined && equal(text, name))
      return word(symbols, offset + 4, offset + 8);
  }
  return 0;
}

Bytes ElfFile::note(const char* owner, uint32_t type, size_t number) const {
  struct NoteHeader {
    uint32_t ownerBytes, bodyBytes, type;
  };
  for (size_t index = 0; index < segmentCount_; ++index) {
    Segment candidate = segment(index);
    Bytes notes = candidate.type == kNoteSegment ? contents(candidate) : Bytes{};
    uint64_t alignment = candidate.alignment == 8 ? 8 : 4;
    for (uint64_t at = 0; notes.holds(at, sizeof(NoteHeader));) {
      auto header = notes.read<NoteHeader>(at);
      const char* name = notes.part(at + sizeof header, header.ownerBytes).text(0);
      uint64_t bodyAt = roundUp(at + sizeof header + header.ownerBytes, alignment);
      Bytes body = notes.part(bodyAt, header.bodyBytes);
      if (!body.data)
        return {};
      if (header.type == type && name && equal(name, owner) && number-- == 0)
        return body;
      at = roundUp(bodyAt + header.bodyBytes, alignment);
    }
  }
  return {};
}

} // namespace wherry::runtime
