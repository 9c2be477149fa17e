#include "client/cli/data/picture.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <memory>

#include "base/picture_shape.h"

namespace nnmux::cli {
namespace {

// Interleaved 8-bit channels, top row first.
struct Picture {
  int width = 0;
  int height = 0;
  std::unique_ptr<stbi_uc[], decltype(&stbi_image_free)> pixels{nullptr, stbi_image_free};
};

// stb takes a file that ends too soon to go on in zeros, so its reads are watched.
struct Source {
  std::string_view rest;
  bool overrun = false;

  static int Read(void* self, char* data, int size) {
    Source& source = *static_cast<Source*>(self);
    source.overrun |= size > 0 && source.rest.empty();
    const size_t length = source.rest.copy(data, size);
    source.rest.remove_prefix(length);
    return static_cast<int>(length);
  }
  static void Skip(void* self, int size) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(size, rest.size()));
  }
  static int AtEnd(void* self) { return static_cast<Source*>(self)->rest.empty() ? 1 : 0; }
};

absl::StatusOr<Picture> Decode(std::string_view file, int channels) {
  static constexpr stbi_io_callbacks kCallbacks = {Source::Read, Source::Skip, Source::AtEnd};
  Source source{file};
  Picture picture;
  picture.pixels.reset(stbi_load_from_callbacks(&kCallbacks, &source, &picture.width,
                                                &picture.height, nullptr, channels));
  const char* last_failure = stbi_failure_reason();
  const std::string_view failure = picture.pixels ? "" : last_failure ? last_failure : "damaged";
  if (source.overrun || failure == "outofdata") return Invalid("the picture is cut short");
  if (!picture.pixels) return Invalid("the picture cannot be decoded: ", Printable(failure));
  if (picture.width <= 0 || picture.height <= 0) return Invalid("the picture has no pixels");
  return picture;
}

absl::StatusOr<nnmux_channel_values> PerChannel(std::string_view option,
                                                const std::vector<double>& values, int channels) {
  if (values.size() > 1 && std::ssize(values) != channels) {
    return Invalid(option, " has ", values.size(), " values; expected one, or one per channel (",
                   channels, ")");
  }
  nnmux_channel_values result = {};
  for (const double value : values) result.values[result.count++] = static_cast<float>(value);
  return result;
}

}  // namespace

bool IsPicture(std::string_view file) {
  return file.starts_with("\xff\xd8\xff") || file.starts_with("\x89PNG") || file.starts_with("BM");
}

absl::StatusOr<Input> PictureToInput(std::string_view file, const Port& port,
                                     const PictureOptions& options) {
  std::optional<PictureShape> wanted = PictureShape::Find(port.shape);
  if (!wanted || !(IsFloat(port.type) || IsInteger(port.type))) {
    return Invalid("a picture does not fit ", TypeAndShape(port), "; expected ", kPictureShapes);
  }
  const auto channels = static_cast<int>(wanted->channels());
  nnmux_frame frame = {.struct_size = sizeof frame,
                       .format = channels == 3 ? NNMUX_RGB : NNMUX_RGBA,
                       .layout = wanted->channels_last ? NNMUX_NHWC : NNMUX_NCHW,
                       .bgr = options.bgr ? 1 : 0};
  if (channels == 1) frame.format = NNMUX_GREY;
  NNMUX_ASSIGN_OR_RETURN(frame.mean, PerChannel("--mean", options.mean, channels));
  NNMUX_ASSIGN_OR_RETURN(frame.scale, PerChannel("--scale", options.scale, channels));

  NNMUX_ASSIGN_OR_RETURN(const Picture picture, Decode(file, channels));
  frame.width = picture.width;
  frame.height = picture.height;
  wanted->Close(picture.height, picture.width);
  std::string pixels(reinterpret_cast<const char*>(picture.pixels.get()),
                     size_t{frame.width} * frame.height * channels);
  return Input{port.type, std::move(wanted->shape), std::move(pixels), frame};
}

}  // namespace nnmux::cli
