// A SHA-256 over several things, each kept apart from the next.
#pragma once

#include "base/os/file.h"

#include <string>

struct evp_md_ctx_st;

namespace wherry {

class Fingerprint {
public:
  Fingerprint();

  void addText(std::string_view text);
  /// The bytes of a file, or of the files directly in a folder. No time stamp can stand for them:
  /// writes through a mapping that stays open change none.
  void addContents(const Path& path);
  /// The size and time of a file, or of all under a folder. That is enough for Wherry's own files,
  /// which only a build or an installation changes.
  void addVersion(const Path& path);

  /// In hexadecimal.
  std::string finish();

private:
  std::shared_ptr<evp_md_ctx_st> state_;
};

} // namespace wherry
