#include "io/exif.h"

#include <libexif/exif-loader.h>
#include <libexif/exif-utils.h>

#include <utility>

namespace wherry {
namespace {

/// What libexif reads: a JPEG as it is, and of a PNG the eXIf chunk under a JPEG's signature.
std::string exifOf(std::string_view file) {
  constexpr size_t kSignatureBytes = 8, kFrameBytes = 12;
  if (!file.starts_with("\x89PNG"))
    return std::string(file);
  for (size_t at = kSignatureBytes, length = 0; at + kFrameBytes <= file.size();
       at += kFrameBytes + length) {
    length = exif_get_long(reinterpret_cast<const uint8_t*>(&file[at]), EXIF_BYTE_ORDER_MOTOROLA);
    if (file.substr(at + 4, 4) == "eXIf")
      return std::string("Exif\0\0", 6).append(file.substr(at + 8, length));
  }
  return {};
}

int orientationOf(std::string_view file) {
  std::string bytes = exifOf(file);
  std::unique_ptr<ExifLoader, decltype(&exif_loader_unref)> loader(exif_loader_new(),
                                                                   exif_loader_unref);
  auto* start = reinterpret_cast<uint8_t*>(bytes.data());
  exif_loader_write(loader.get(), start, bytes.size());
  std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      file.starts_with("\x89PNG") ? exif_data_new_from_data(start, bytes.size())
                                  : exif_loader_get_data(loader.get()),
      exif_data_unref);
  ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry && entry->size >= 2
             ? exif_get_short(entry->data, exif_data_get_byte_order(data.get()))
             : 1;
}

} // namespace

Tensor turnUpright(const Tensor& pixels, std::string_view file) {
  struct Turn {
    bool transpose, flipRows, flipColumns;
  };
  constexpr Turn kTurns[] = {{false, false, true}, {false, true, true}, {false, true, false},
                             {true, false, false}, {true, false, true}, {true, true, true},
                             {true, true, false}};
  int orientation = orientationOf(file);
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
