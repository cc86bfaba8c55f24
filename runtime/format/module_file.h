// A module's file, as the rest of the runtime sees it: its metadata in the newest format, checked.
//
// Nothing stays mapped from the file, since whoever wrote over it would then change a loaded
// module's answers, or end the process. All but the weights is read at once. The weights are read
// straight into their place, and summed while they are still in the cache. Only a caller who
// promises that nothing will write to the file has them mapped instead.
#pragma once

#include "runtime/format/object_file.h"

#include <wherry/abi.h>

/// What NAME_module() points to. Users see only the name.
struct wherry_linked_module {
  const wherry_metadata_header* metadata;
  /// wherry_plan and wherry_run for each part, or nulls for a DSP's.
  const wherry_entry* entries;
};

namespace wherry::runtime {

class ModuleFile {
public:
  enum Promise { kMayChange, kStaysAsItIs };

  explicit ModuleFile(Promise promise = kMayChange) : promise_(promise) {}
  ModuleFile(const ModuleFile&) = delete;
  ModuleFile& operator=(const ModuleFile&) = delete;
  ~ModuleFile();

  /// `bytes` last as long as this does.
  wherry_status open(Bytes bytes, Report& report);
  wherry_status open(const char* path, Report& report);
  /// So many bytes of a file that stays the caller's, from `start`.
  wherry_status open(int descriptor, uint64_t start, uint64_t size, Report& report);
  /// It is in memory and ready to run, and has no object().
  wherry_status open(const wherry_linked_module& linked, Report& report) {
    linked_ = &linked;
    return readMetadata({reinterpret_cast<const char*>(linked.metadata), linked.metadata->bytes},
                        report);
  }

  const wherry_linked_module* linked() const { return linked_; }
  /// What it is, if it is for another kind of system. Then only its metadata is known, unverified.
  const char* foreignKind() const { return foreignKind_; }
  const ObjectFile& object() const { return object_; }
  /// Negative for a module in memory.
  int descriptor() const { return descriptor_; }
  uint64_t start() const { return start_; }
  /// Without its zero byte. It has no data if there is none.
  Bytes description() const { return description_; }

  /// All of them, for findAttachment, and where they are once the file is loaded.
  Bytes attachments() const { return attachments_; }
  uint64_t attachmentsAddress() const {
    return object_.symbol(WHERRY_METADATA_SYMBOL) + (attachments_.data - metadata_.data);
  }

  /// 0 for a linked module, and for an old format.
  uint64_t checksum() const { return metadata_.read<wherry_metadata_header>(0).checksum; }
  size_t partCount() const { return metadata_.read<wherry_metadata_header>(0).part_count; }
  uint32_t variantOf(size_t part) const { return entryOf(part).variant; }
  Bytes part(size_t part) const {
    return metadata_.part(entryOf(part).offset, entryOf(part).bytes);
  }

  /// Copies the object().weights() segment, and fails if it is damaged.
  wherry_status readWeights(char* to, Report& report) const;
  /// Whether that segment can be the file's own pages, if it has its pages to itself.
  bool offersWeights() const;
  /// Puts those in place of the pages that `to` is in, and fails if they are damaged.
  wherry_status mapWeights(char* to, Report& report) const;
  /// Copies any bytes of the file.
  wherry_status read(char* to, size_t offset, size_t bytes, Report& report) const;

private:
  wherry_part entryOf(size_t part) const {
    return metadata_.read<wherry_part>(sizeof(wherry_metadata_header) + part * sizeof(wherry_part));
  }
  wherry_status readMetadata(Bytes from, Report& report);
  wherry_status verify(Report& report) const;
  wherry_status verifyWeights(uint64_t sum, Report& report) const;

  Promise promise_;
  ObjectFile object_;
  const wherry_linked_module* linked_ = nullptr;
  Bytes metadata_, description_, attachments_;
  int descriptor_ = -1;
  uint64_t start_ = 0;
  const char* foreignKind_ = nullptr;
  bool ownsDescriptor_ = false, hasChecksums_ = false;
  /// Pages of its own: the file's contents, and the metadata of an old format once converted.
  Bytes contents_, converted_;
};

/// It has no data if there is none of that name. docs/module-format.md gives the layout.
Bytes findAttachment(Bytes attachments, const char* name);

/// Fails for a later format.
wherry_status checkVersion(uint32_t version, Report& report);

} // namespace wherry::runtime
