#include "io/npy.h"

#include "base/explain.h"

#include <zip.h>

namespace wherry {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

[[noreturn]] void failToUnpack(const char* cause) {
  throw Error(format("the archive is truncated or damaged ({})", cause),
              "copy the file again, or save it again with numpy.savez");
}

Archive openArchive(std::string_view file) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(file.data(), file.size(), 0, &error);
  Archive archive(source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr, zip_discard);
  std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) {
    zip_source_free(source);
    failToUnpack(cause.c_str());
  }
  return archive;
}

/// Grows with what is really there, since a damaged archive may claim any size.
std::string unpack(zip_t* archive, const zip_stat_t& member) {
  if (member.size > kMaxTensorBytes)
    throw Error(format("it is over the limit of {} GiB", kMaxTensorBytes >> 30));
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0),
                                                          zip_fclose);
  if (!file)
    failToUnpack(zip_strerror(archive));
  std::string contents;
  char block[1 << 16];
  while (zip_int64_t got = zip_fread(file.get(), block, sizeof block)) {
    if (got < 0)
      failToUnpack(zip_file_strerror(file.get()));
    if (contents.append(block, got).size() > member.size)
      failToUnpack("a member is longer than it says");
  }
  return contents;
}

} // namespace

bool isNpz(std::string_view file) {
  return file.starts_with("PK\3\4") || file.starts_with("PK\5\6");
}

std::vector<NamedTensor> decodeNpz(std::string_view file) {
  Archive archive = openArchive(file);
  std::vector<NamedTensor> tensors;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), index, 0, &member) != 0)
      failToUnpack(zip_strerror(archive.get()));
    std::string name = member.name;
    if (name.ends_with(".npy"))
      name.resize(name.size() - 4);
    explaining("at " + quote(name),
               [&] { tensors.push_back({name, decodeNpy(unpack(archive.get(), member))}); });
  }
  return tensors;
}

void writeNpz(const Path& path, const std::vector<NamedTensor>& tensors) {
  PendingFile pending(path);
  std::vector<std::string> members;
  members.reserve(tensors.size());
  Archive archive(zip_open(pending.path().c_str(), ZIP_TRUNCATE, nullptr), zip_discard);
  auto require = [&](bool succeeded) {
    if (!succeeded)
      throw Error(format("cannot write {}: {}", quote(path.string()),
                         archive ? zip_strerror(archive.get()) : "it cannot be opened"),
                  "check that its folder has room");
  };
  require(archive != nullptr);
  for (const auto& [name, value] : tensors) {
    const std::string& bytes = members.emplace_back(encodeNpy(value));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    // A model may list one output twice.
    zip_int64_t index =
        zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_OVERWRITE);
    if (index < 0)
      zip_source_free(source);
    require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  [[maybe_unused]] zip_t* freedByClosing = archive.release();
  pending.commit();
}

} // namespace wherry
