// The real firmware server in a child process, behind a pseudo-terminal that can be made noisy.
#pragma once

#include "base/os/descriptor.h"
#include "base/os/file.h"

#include <string>

namespace wherry {

class MockBoard {
public:
  /// About one byte in `noisePeriod` is dropped, changed or doubled, in each direction.
  explicit MockBoard(int noisePeriod = 0, size_t memoryBytes = 1 << 20);
  MockBoard(const MockBoard&) = delete;
  MockBoard& operator=(const MockBoard&) = delete;
  ~MockBoard() { stop(); }

  std::string address() const { return "serial:" + port_; }
  /// An ELF file with the board's build id, or with another.
  Path image(bool same = true) const;
  void reset();
  void stop();

private:
  int noisePeriod_;
  size_t memoryBytes_;
  Descriptor master_, slave_;
  std::string port_;
  TemporaryFolder folder_;
  int child_ = -1;
};

} // namespace wherry
