// Reads the segments and notes of a little-endian ELF file of either class, for any architecture.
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
  size_t size() const { return bytes_.size; }

  size_t segmentCount() const { return segmentCount_; }
  Segment segment(size_t index) const;
  Bytes contents(const Segment& segment) const {
    return bytes_.part(segment.offset, segment.fileBytes);
  }

  /// What will be loaded from `address` to the end of its segment, if that has all of `flags`.
  Bytes at(uint64_t address, uint32_t flags = 0) const;

  /// The body of one of our notes.
  wherry_status findNote(uint32_t type, Bytes& body, Report& report) const;
  /// That of the note with this number among those of its type, or nothing.
  Bytes note(uint32_t type, size_t number) const;
  size_t noteCount(uint32_t type) const;

private:
  /// False if a note before it is damaged.
  bool seekNote(uint32_t type, size_t number, Bytes& body) const;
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

} // namespace wherry::runtime
