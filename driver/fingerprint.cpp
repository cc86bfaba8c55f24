#include "driver/fingerprint.h"

#include "base/error.h"
#include "base/text.h"

#include <openssl/evp.h>

#include <set>

namespace wherry {
namespace {

namespace fs = std::filesystem;

template <typename Iterator>
std::set<Path> filesIn(const Path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored))
    return {path};
  std::set<Path> files;
  for (const fs::directory_entry& entry : Iterator(path, ignored))
    if (entry.is_regular_file(ignored))
      files.insert(entry.path());
  return files;
}

} // namespace

Fingerprint::Fingerprint() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!state_ || !EVP_DigestInit(state_.get(), EVP_sha256()))
    throw Error("OpenSSL offers no SHA-256", "check OPENSSL_CONF and the file that it names");
}

void Fingerprint::addText(std::string_view text) {
  uint64_t size = text.size();
  EVP_DigestUpdate(state_.get(), &size, sizeof size);
  EVP_DigestUpdate(state_.get(), text.data(), text.size());
}

void Fingerprint::addContents(const Path& path) {
  for (const Path& file : filesIn<fs::directory_iterator>(path)) {
    addText(file.lexically_relative(path).string());
    addText(FileContents(file).text());
  }
}

void Fingerprint::addVersion(const Path& path) {
  std::error_code ignored;
  for (const Path& file : filesIn<fs::recursive_directory_iterator>(path))
    addText(format("{} {} {}", file.string(), fs::file_size(file, ignored),
                   fs::last_write_time(file, ignored).time_since_epoch().count()));
}

std::string Fingerprint::finish() {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal(state_.get(), digest, &size);
  return hexOf(std::as_bytes(std::span(digest, size)));
}

} // namespace wherry
