#include "io/exif.h"

#include <utility>

namespace wherry {
namespace {

using namespace std::string_view_literals;

/// Bytes past the end read as zeros, so damaged metadata amounts to none.
size_t numberAt(std::string_view bytes, size_t at, size_t width, bool bigEndian = true) {
  size_t number = 0;
  for (size_t i = 0; i < width && at + width <= bytes.size(); ++i)
    number = number << 8 | static_cast<uint8_t>(bytes[at + (bigEndian ? i : width - 1 - i)]);
  return number;
}

/// The TIFF structure in a JPEG's APP1 segment.
std::string_view findExif(std::string_view jpeg) {
  constexpr std::string_view kSignature = "Exif\0\0"sv;
  constexpr size_t kApp1 = 0xffe1, kStartOfScan = 0xffda;
  for (size_t at = 2; at + 4 < jpeg.size() && jpeg[at] == '\xff';) {
    size_t marker = numberAt(jpeg, at, 2), length = numberAt(jpeg, at + 2, 2);
    if (marker == kStartOfScan || length < 2)
      break;
    std::string_view body = jpeg.substr(at + 4, length - 2);
    if (marker == kApp1 && body.starts_with(kSignature))
      return body.substr(kSignature.size());
    at += 2 + length;
  }
  return {};
}

size_t orientationIn(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x112, kEntryBytes = 12;
  bool bigEndian = tiff.starts_with("MM");
  size_t directory = numberAt(tiff, 4, 4, bigEndian);
  for (size_t i = 0, count = numberAt(tiff, directory, 2, bigEndian); i < count; ++i)
    if (size_t at = directory + 2 + i * kEntryBytes;
        numberAt(tiff, at, 2, bigEndian) == kOrientationTag)
      return numberAt(tiff, at + 8, 2, bigEndian);
  return 1;
}

} // namespace

Tensor turnUpright(const Tensor& pixels, std::string_view file) {
  struct Turn {
    bool transpose, flipRows, flipColumns;
  };
  constexpr Turn kTurns[] = {{false, false, true}, {false, true, true}, {false, true, false},
                             {true, false, false}, {true, false, true}, {true, true, true},
                             {true, true, false}};
  size_t orientation = orientationIn(findExif(file));
  if (orientation < 2 || orientation > 8)
    return pixels;
  Turn turn = kTurns[orientation - 2];
  Dims dims = pixels.dims(), strides = rowMajorStrides(dims);
  if (turn.transpose) {
    std::swap(dims[0], dims[1]);
    std::swap(strides[0], strides[1]);
  }
  int64_t offset = 0;
  for (int axis : {0, 1})
    if (axis == 0 ? turn.flipRows : turn.flipColumns) {
      offset += strides[axis] * (dims[axis] - 1);
      strides[axis] = -strides[axis];
    }
  return pixels.strided(dims, strides, offset);
}

} // namespace wherry
