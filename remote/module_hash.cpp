#include "remote/module_hash.h"

#include "base/error.h"
#include "base/module/elf_note.h"

#include <elf.h>
#include <openssl/sha.h>

namespace wherry::remote {

Hash contentHash(std::span<const std::byte> bytes) {
  Hash hash;
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

Hash firmwareHash(const Path& file) {
  FileContents contents(file);
  auto id = findProgramNote(contents.text(), "GNU", NT_GNU_BUILD_ID);
  if (!id)
    throw Error(
        ErrorKind::Incompatible,
        format("{} is not a firmware image, which is all that a bare board runs",
               quote(file.string())),
        "give the model itself, or what `wherry compile MODEL -t TARGET -o OUT.elf` writes");
  Hash hash = {};
  id->copy(reinterpret_cast<char*>(hash.data()), hash.size());
  return hash;
}

} // namespace wherry::remote
