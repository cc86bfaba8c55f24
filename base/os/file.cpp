#include "base/os/file.h"

#include "base/error.h"
#include "base/os/descriptor.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>

namespace wherry {
namespace {

constexpr size_t kMaxPipeBytes = size_t{1} << 31;

[[noreturn]] void failToRead(const Path& path, const char* cause) {
  throw Error(format("cannot read {}: {}", quote(path.string()), cause),
              "check the path, and that it names a file that you may read");
}

std::string readPipe(const Path& path, int descriptor) {
  std::string contents;
  char block[1 << 16];
  while (ssize_t got = read(descriptor, block, sizeof block)) {
    if (got < 0 && errno != EINTR)
      failToRead(path, std::strerror(errno));
    contents.append(block, std::max<ssize_t>(got, 0));
    if (contents.size() > kMaxPipeBytes)
      failToRead(path, "the pipe gave more than 2 GiB");
  }
  return contents;
}

} // namespace

FileContents::FileContents(const Path& path) {
  Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status;
  if (!file || fstat(file.get(), &status) != 0)
    failToRead(path, std::strerror(errno));
  if (S_ISFIFO(status.st_mode)) {
    auto contents = std::make_shared<std::string>(readPipe(path, file.get()));
    data_ = {contents, contents->data()};
    size_ = contents->size();
    return;
  }
  if (!S_ISREG(status.st_mode))
    failToRead(path, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a file");
  size_ = status.st_size;
  if (size_ == 0)
    return;
  void* mapping = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (mapping == MAP_FAILED)
    failToRead(path, std::strerror(errno));
  data_ = {static_cast<const char*>(mapping),
           [mapping, size = size_](const char*) { munmap(mapping, size); }};
}

PendingFile::PendingFile(Path destination) : destination_(std::move(destination)) {
  // Writing through a symbolic link replaces what it points to, not the link.
  std::error_code error;
  resolved_ = std::filesystem::weakly_canonical(destination_, error);
  if (error)
    resolved_ = destination_;
  struct stat status;
  bool replaces = stat(resolved_.c_str(), &status) == 0;
  if (replaces) {
    if (!S_ISREG(status.st_mode)) {
      errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
      fail();
    }
    if (access(resolved_.c_str(), W_OK) != 0)
      fail();
  }
  static std::atomic<int> serial;
  for (;;) {
    Path candidate = resolved_.parent_path() / format(".wherry-{}-{}.tmp", getpid(), serial++);
    Descriptor file{
        open(candidate.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666)};
    if (file) {
      temporary_ = candidate;
      return;
    }
    if (errno != EEXIST)
      fail();
  }
}

PendingFile::~PendingFile() {
  if (!temporary_.empty())
    unlink(temporary_.c_str());
}

void PendingFile::append(std::span<const std::byte> bytes) {
  Descriptor file{open(temporary_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
  if (!file)
    fail();
  while (!bytes.empty()) {
    ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      fail();
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

void PendingFile::commit() {
  if (struct stat old; stat(resolved_.c_str(), &old) == 0) {
    bool sameGroup = chown(temporary_.c_str(), old.st_uid, old.st_gid) == 0 ||
                     chown(temporary_.c_str(), -1, old.st_gid) == 0;
    // What the old file's group was allowed is not for another group.
    chmod(temporary_.c_str(), old.st_mode & (sameGroup ? ACCESSPERMS : S_IRWXU | S_IRWXO));
  }
  if (rename(temporary_.c_str(), resolved_.c_str()) != 0)
    fail();
  temporary_.clear();
}

void PendingFile::fail() const {
  throw Error(format("cannot write {}: {}", quote(destination_.string()), std::strerror(errno)),
              "name a file in a folder that exists, that you may write to, and that has room");
}

void writeFileAtomically(const Path& path, std::string_view contents) {
  PendingFile file(path);
  file.append(contents);
  file.commit();
}

TemporaryFolder::TemporaryFolder() {
  const char* parent = std::getenv("TMPDIR");
  std::string pattern = format("{}/wherry-XXXXXX", parent && *parent ? parent : "/tmp");
  if (!mkdtemp(pattern.data()))
    throw Error(format("cannot make the folder {}: {}", quote(pattern), std::strerror(errno)),
                "set TMPDIR to a folder that you may write to");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path installRoot() {
  // In Python this code is in a library, and the program is someone else's.
  Dl_info symbol;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&installRoot), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  Path self = object && *object->l_name ? std::filesystem::weakly_canonical(object->l_name)
                                        : std::filesystem::read_symlink("/proc/self/exe");
  Path folder = self.parent_path();
  for (Path root = folder; root.has_relative_path(); root = root.parent_path())
    if (std::filesystem::is_directory(root / "libexec/wherry"))
      return root;
  return folder.parent_path();
}

} // namespace wherry
