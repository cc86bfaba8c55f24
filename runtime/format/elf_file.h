// Reads the segments, symbols and notes of a little-endian ELF file of either class, for any
// architecture.
#pragma once

#include "runtime/bytes.h"
#include "runtime/report.h"

namespace wherry::runtime {

enum SegmentType : uint32_t {
  kLoadSegment = 1,
  kDynamicSegment = 2,
  kNoteSegment = 4,
  kThreadLocalSegment = 7
};
enum SegmentFlags : uint32_t { kExecutable = 1, kWritable = 2 };

struct Segment {
  uint32_t type;
  uint32_t flags;
  uint64_t offset;
  uint64_t address;
  uint64_t fileBytes;
  uint64_t memoryBytes;
  uint64_t alignment;
};

class ElfFile {
public:
  /// Succeeds only for a shared object whose tables and segments all lie inside `bytes`.
  wherry_status open(Bytes bytes, Report& report);

  uint32_t bits() const { return wide_ ? 64 : 32; }
  uint16_t machine() const { return bytes_.read<uint16_t>(18); }
  Bytes bytes() const { return bytes_; }

  size_t segmentCount() const { return segmentCount_; }
  Segment segment(size_t index) const;
  Bytes contents(const Segment& segment) const {
    return bytes_.part(segment.offset, segment.fileBytes);
  }

  /// What will be loaded from `address` to the end of its segment, if that has all of `flags`.
  Bytes at(uint64_t address, uint32_t flags = 0) const;

  /// The segment that holds the weights and nothing else, or else one of no type and no bytes.
  Segment weights() const;

  /// The value of a tag in the dynamic section, or 0.
  uint64_t dynamic(uint64_t tag) const;
  /// The address of an exported symbol, or 0.
  uint64_t symbol(const char* name) const;

  /// The body of the note with this number among those of its owner and type, or nothing.
  Bytes note(const char* owner, uint32_t type, size_t number = 0) const;

private:
  /// An address or an offset, which is at one of two places and of one of two widths.
  uint64_t word(Bytes from, size_t narrowAt, size_t wideAt) const {
    return wide_ ? from.read<uint64_t>(wideAt) : from.read<uint32_t>(narrowAt);
  }
  size_t segmentHeaderBytes() const { return wide_ ? 56 : 32; }

  Bytes bytes_;
  Bytes segments_;
  size_t segmentCount_ = 0;
  bool wide_ = false;
};

wherry_status notAModule(Report& report, const char* what);

} // namespace wherry::runtime
