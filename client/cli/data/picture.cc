#include "client/cli/data/picture.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <cmath>
#include <memory>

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

// Where a picture's axes lie in an input's shape.
struct Layout {
  int channels = 0;
  size_t height_axis = 0;  // The width's is next.
  Shape shape;             // Height and width are negative if the picture decides.
  bool channels_last = false;
};

absl::StatusOr<Layout> FindLayout(const Port& port) {
  Shape shape = port.shape.value_or(Shape{1, 3, -1, -1});
  const auto refusal = [&] {
    return Invalid("a picture does not fit ", TypeAndShape(port),
                   "; expected numbers in shape [1,C,H,W] or [1,H,W,C], with 1, 3 or 4 channels");
  };
  const size_t rank = shape.size();
  if (rank < 3 || rank > 4 || !(IsFloat(port.type) || IsInteger(port.type))) return refusal();
  if (rank == 4 && shape[0] < 0) shape[0] = 1;
  if (rank == 4 && shape[0] != 1) return refusal();

  // How much an extent looks like a count of channels. In a tie, channels come first.
  const auto likeness = [](int64_t extent) {
    return extent == 3 ? 3 : extent == 1 ? 2 : extent == 4 || extent < 0 ? 1 : 0;
  };
  const bool last = likeness(shape[rank - 1]) > likeness(shape[rank - 3]);
  int64_t& channels = shape[last ? rank - 1 : rank - 3];
  if (likeness(channels) == 0) return refusal();
  if (channels < 0) channels = rank == 4 ? 3 : 1;
  return Layout{static_cast<int>(channels), last ? rank - 3 : rank - 2, shape, last};
}

// The two neighbours of a resized position, whose pixel centres lie at halves.
struct Taps {
  int64_t low;
  int64_t high;
  double high_weight;

  Taps(int64_t position, int64_t resized, int64_t original) {
    const double centre =
        std::clamp((position + 0.5) * original / resized - 0.5, 0., original - 1.);
    low = static_cast<int64_t>(centre);
    high = std::min(low + 1, original - 1);
    high_weight = centre - low;
  }
};

// stored = pixel * gain + offset
struct Transfer {
  double gain = 1;
  double offset = 0;
};

absl::StatusOr<std::vector<Transfer>> ChannelTransfers(const Port& port, size_t channels,
                                                       const PictureOptions& options) {
  for (const auto& [name, values] :
       {std::pair{"--mean", &options.mean}, std::pair{"--scale", &options.scale}}) {
    if (values->size() > 1 && values->size() != channels) {
      return Invalid(name, " has ", values->size(), " values; expected one, or one per channel (",
                     channels, ")");
    }
  }
  std::vector<Transfer> transfers(channels);
  const bool quantised = IsInteger(port.type) && port.scale != 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto pick = [&](const std::vector<double>& values, double otherwise) {
      return values.empty() ? otherwise : values[channel % values.size()];
    };
    Transfer& transfer = transfers[channel];
    if (IsInteger(port.type) && options.mean.empty() && options.scale.empty()) {
      transfer.offset = port.type == ElementType::kInt8 ? -128 : 0;
      continue;
    }
    transfer.gain = pick(options.scale, IsFloat(port.type) || quantised ? 1. / 255 : 1);
    if (quantised) transfer.gain /= port.scale;
    transfer.offset = (quantised ? port.zero_point : 0) - pick(options.mean, 0) * transfer.gain;
  }
  return transfers;
}

}  // namespace

bool IsPicture(std::string_view file) {
  return file.starts_with("\xff\xd8\xff") || file.starts_with("\x89PNG") || file.starts_with("BM");
}

absl::StatusOr<Array> PictureToInput(std::string_view file, const Port& port,
                                     const PictureOptions& options) {
  NNMUX_ASSIGN_OR_RETURN(Layout layout, FindLayout(port));
  const int channels = layout.channels;
  NNMUX_ASSIGN_OR_RETURN(const auto transfers, ChannelTransfers(port, channels, options));
  NNMUX_ASSIGN_OR_RETURN(const Picture picture, Decode(file, channels));
  int64_t& height = layout.shape[layout.height_axis];
  int64_t& width = layout.shape[layout.height_axis + 1];
  if (height < 0) height = picture.height;
  if (width < 0) width = picture.width;

  NNMUX_ASSIGN_OR_RETURN(Array input, Array::Zeros(port.type, layout.shape));
  for (int64_t y = 0; y < height; ++y) {
    const Taps rows(y, height, picture.height);
    for (int64_t x = 0; x < width; ++x) {
      const Taps columns(x, width, picture.width);
      for (int channel = 0; channel < channels; ++channel) {
        const int source = options.bgr && channels >= 3 && channel < 3 ? 2 - channel : channel;
        const auto across = [&](int64_t row) {
          const stbi_uc* pixels = &picture.pixels[row * picture.width * channels + source];
          return std::lerp(pixels[columns.low * channels], pixels[columns.high * channels],
                           columns.high_weight);
        };
        const double pixel = std::lerp(across(rows.low), across(rows.high), rows.high_weight);
        const int64_t index = layout.channels_last ? (y * width + x) * channels + channel
                                                   : (channel * height + y) * width + x;
        input.Set(index, pixel * transfers[channel].gain + transfers[channel].offset);
      }
    }
  }
  return input;
}

}  // namespace nnmux::cli
