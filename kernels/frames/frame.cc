#include "kernels/frames/frame.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "graph/ops/strided_port.h"
#include "kernels/frames/runs.h"
#include "kernels/movement/copy.h"

namespace nnmux {
namespace frames {
namespace {

// Converts a frame in pieces, which are the runs of each of the output's rows in turn.
class Converter {
 public:
  explicit Converter(FrameConversion conversion);

  int64_t pieces() const { return frame_.picture.height() * runs_; }
  double NanosecondsPerPiece() const;
  void Convert(const Task& task, int64_t piece) const;

 private:
  struct Plane {
    FrameConversion::Plane place;
    int64_t row_bytes;
    int row_shift;
    PlaneTaps taps;
    SampleRun sample;
  };

  void AddPlanes(const std::vector<Taps>& columns);
  void MakePadding();
  void Sample(const Task& task, int64_t row, int64_t first, int64_t count,
              RunComponents& run) const;
  std::byte* PixelAt(const Task& task, int64_t row, int64_t column) const {
    return task.output<std::byte>() + (row * width_ + column) * pixel_bytes_;
  }
  void Pad(const Task& task, int64_t row, int64_t begin, int64_t end) const;

  const FrameConversion frame_;
  const ColorMix mix_;
  const int64_t width_;
  const int64_t runs_;         // In a row.
  const int64_t pixel_bytes_;  // In one plane of the output.
  const int64_t output_planes_;
  const int64_t plane_pixels_;
  const StoreRun store_;
  std::vector<float> weights_;
  std::vector<Plane> planes_;
  // Where each component is found in a run. One that no channel needs borrows the first's place.
  std::array<int, kMostComponents> places_ = {};
  std::vector<std::byte> padding_;  // One run for each plane of the output.
};

Converter::Converter(FrameConversion conversion)
    : frame_(std::move(conversion)),
      mix_(MixOf(frame_)),
      width_(frame_.picture.width()),
      runs_(DivideRoundingUp(width_, kRunPixels)),
      pixel_bytes_(static_cast<int64_t>(SizeOf(frame_.type)) *
                   (frame_.picture.channels_last ? frame_.picture.channels() : 1)),
      output_planes_(frame_.picture.channels_last ? 1 : frame_.picture.channels()),
      plane_pixels_(width_ * frame_.picture.height()),
      store_(FindStoreRun(frame_.type, frame_.picture.channels(), frame_.picture.channels_last)) {
  const int64_t resized = frame_.target.width;
  const int64_t padded = RoundUp(resized, kVectorPixels);
  std::vector<Taps> columns;
  columns.reserve(padded);
  weights_.reserve(padded);
  for (int64_t column = 0; column < padded; ++column) {
    columns.emplace_back(std::min(column, resized - 1), resized, frame_.source.x,
                         frame_.source.width);
    weights_.push_back(columns.back().high_weight);
  }
  AddPlanes(columns);
  MakePadding();
}

void Converter::AddPlanes(const std::vector<Taps>& columns) {
  const auto is_unused = [&](const SampleLayout& sample) {
    return std::all_of(mix_.begin(), mix_.end(), [&](const ChannelMix& channel) {
      return channel.weights[sample.component] == 0;
    });
  };
  for (size_t index = 0; index < frame_.planes.size(); ++index) {
    const PlaneLayout& layout = frame_.layout().planes[index];
    std::vector<SampleLayout> samples = layout.samples;
    while (!samples.empty() && is_unused(samples.back())) samples.pop_back();
    if (samples.empty()) continue;
    for (const SampleLayout& sample : samples) places_[sample.component] = sample.component;
    const int64_t row_bytes = layout.RowBytes(frame_.width);
    PlaneTaps taps(samples, row_bytes, columns);
    const SampleRun sample = FindSampleRun(taps);
    planes_.push_back({frame_.planes[index], row_bytes, layout.row_shift, std::move(taps), sample});
  }
}

void Converter::MakePadding() {
  ColorMix constants = mix_;
  for (size_t channel = 0; channel < constants.size(); ++channel) {
    constants[channel].weights = {};
    constants[channel].constant = frame_.pad[channel];
  }
  const RunComponents zeros = {};
  const float* const components[] = {zeros.values[0], zeros.values[1], zeros.values[2],
                                     zeros.values[3]};
  padding_.resize(output_planes_ * kRunPixels * pixel_bytes_);
  store_(constants, components, kRunPixels, padding_.data(), kRunPixels);
}

// For a row that is not padding. Windows that lie far apart also miss the cache.
double Converter::NanosecondsPerPiece() const {
  constexpr double kPerPiece = 40;
  constexpr double kPerOutputByte = 0.06;
  constexpr double kPerWindowedSample = 0.2;
  constexpr double kPerSourceByte = 0.08;
  constexpr double kCacheLine = 64;
  const double shrinking =
      static_cast<double>(frame_.source.width) / static_cast<double>(frame_.target.width);
  double per_pixel = kPerOutputByte * static_cast<double>(output_planes_ * pixel_bytes_);
  for (const Plane& plane : planes_) {
    const double step = static_cast<double>(plane.row_bytes) / static_cast<double>(frame_.width);
    per_pixel += kPerWindowedSample * (plane.taps.windows + plane.taps.components) +
                 kPerSourceByte * 2 * std::min(shrinking * step, kCacheLine);
  }
  return kPerPiece + per_pixel * static_cast<double>(std::min(width_, kRunPixels));
}

void Converter::Sample(const Task& task, int64_t row, int64_t first, int64_t count,
                       RunComponents& run) const {
  const Taps taps(row, frame_.target.height, frame_.source.y, frame_.source.height);
  for (const Plane& plane : planes_) {
    const uint8_t* const base = task.input<uint8_t>(plane.place.input) + plane.place.offset;
    RowPair rows = {base + (taps.low >> plane.row_shift) * plane.place.stride,
                    base + (taps.high >> plane.row_shift) * plane.place.stride, taps.high_weight};
    uint8_t short_rows[2][kWindowBytes] = {};
    if (plane.row_bytes < kWindowBytes) {
      std::memcpy(short_rows[0], rows.low, plane.row_bytes);
      std::memcpy(short_rows[1], rows.high, plane.row_bytes);
      rows = {short_rows[0], short_rows[1], taps.high_weight};
    }
    plane.sample(plane.taps, weights_.data(), rows, first, count, run);
  }
}

// At most one run.
void Converter::Pad(const Task& task, int64_t row, int64_t begin, int64_t end) const {
  for (int64_t plane = 0; plane < output_planes_ && begin < end; ++plane) {
    std::memcpy(PixelAt(task, row, begin) + plane * plane_pixels_ * pixel_bytes_,
                &padding_[plane * kRunPixels * pixel_bytes_], (end - begin) * pixel_bytes_);
  }
}

// A piece has the padding of its own columns, and the run of that number in the target.
void Converter::Convert(const Task& task, int64_t piece) const {
  const Rectangle& target = frame_.target;
  const int64_t row = piece / runs_;
  const int64_t first = piece % runs_ * kRunPixels;
  const int64_t end = std::min(first + kRunPixels, width_);
  if (row < target.y || row >= target.y + target.height) return Pad(task, row, first, end);
  Pad(task, row, first, std::min(end, target.x));
  Pad(task, row, std::max(first, target.x + target.width), end);

  const int64_t count = std::min(kRunPixels, target.width - first);
  if (count <= 0) return;
  RunComponents& run = *task.local<RunComponents>();
  Sample(task, row - target.y, first, count, run);
  const float* const components[] = {run.values[places_[0]], run.values[places_[1]],
                                     run.values[places_[2]], run.values[places_[3]]};
  store_(mix_, components, count, PixelAt(task, row, target.x + first), plane_pixels_);
}

absl::StatusOr<Work> ResizeFrame(const Node& node, const Environment& environment) {
  const auto converter = std::make_shared<const Converter>(FrameConversion::Of(node));
  Work work = Work::Streaming(
      environment.ParallelFor(converter->pieces(), converter->NanosecondsPerPiece(),
                              [converter](const Task& task, int64_t begin, int64_t end) {
                                for (int64_t piece = begin; piece < end; ++piece)
                                  converter->Convert(task, piece);
                              }));
  work.local_bytes = sizeof(RunComponents);
  return work;
}

absl::StatusOr<Work> ResizeStridedOutput(const Node& node, const Environment& environment) {
  return Work::Streaming(CopyStep(node, {StridedOutputRegion(node)}, environment));
}

}  // namespace
}  // namespace frames

void AddPortKernels(Registry& registry) {
  registry.Add({.op = std::string(kFrame), .resize = frames::ResizeFrame});
  registry.Add({.op = std::string(kStridedOutput), .resize = frames::ResizeStridedOutput});
}

}  // namespace nnmux
