// Reading whole files, and writing them so that a failure leaves the old one as it was.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace wherry {

using Path = std::filesystem::path;

/// A file's contents: mapped if it is a regular file, and read if it is a pipe.
class FileContents {
public:
  explicit FileContents(const Path& path);

  std::string_view text() const { return {data_.get(), size_}; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(text())); }

private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

/// A new file beside `destination` that takes its place on commit(), and is removed otherwise.
/// Making one early finds an unwritable destination before any work is done.
class PendingFile {
public:
  explicit PendingFile(Path destination);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Where the file is until it is committed, for writers that want a path.
  const Path& path() const { return temporary_; }
  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  void commit();

private:
  [[noreturn]] void fail() const;

  Path destination_;
  Path resolved_;
  Path temporary_;
};

void writeFileAtomically(const Path& path, std::string_view contents);

/// A private folder that is removed, with all that it holds, at the end of the scope.
class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

private:
  Path path_;
};

/// The folder above the running program's bin/ or libexec/wherry/, which also holds share/wherry/.
Path installRoot();

} // namespace wherry
