// Where the tiles of a Winograd convolution lie in its input and output.
#pragma once

#include "graph/ops/dense.h"
#include "kernels/dense/matrix.h"
#include "kernels/dense/winograd_transforms.h"

namespace nnmux {

// The tiles along one axis. A dilated kernel sees `dilation` interleaved images, which are tiled
// apart.
struct TiledAxis {
  int64_t tiles() const {
    const int64_t period = tile.outputs * window.dilation;
    return window.output / period * window.dilation +
           std::min(window.output % period, window.dilation);
  }
  // Under one tile.
  int inputs() const { return (tile.outputs - 1) * static_cast<int>(window.stride) + tile.kernel; }
  int64_t FirstOutput(int64_t index) const {
    if (window.dilation == 1) return index * tile.outputs;
    return index / window.dilation * tile.outputs * window.dilation + index % window.dilation;
  }
  // The tiles whose inputs and outputs are all inside, for a stride of 1.
  Range Interior() const {
    const int64_t period = tile.outputs * window.dilation;
    const int64_t end =
        std::min(window.output, window.input + window.pad_begin - window.span() + 1);
    return {(window.pad_begin + period - 1) / period * window.dilation,
            end / period * window.dilation};
  }
  // A bit for each of `count` pixels from `first` on that lies in [0, extent).
  uint32_t Inside(int64_t first, int count, int64_t extent) const {
    if (first >= 0 && first + (count - 1) * window.dilation < extent) return ~0u;
    uint32_t bits = 0;
    for (int i = 0; i < count; ++i, first += window.dilation) {
      if (first >= 0 && first < extent) bits |= 1u << i;
    }
    return bits;
  }

  WinogradAxis tile;
  WindowAxis window;
  // In pixels.
  int64_t input_step = 0;
  int64_t output_step = 0;
};

// The tiles of a convolution, numbered through the batch.
class WinogradTiling {
 public:
  WinogradTiling(const ConvGeometry& conv, WinogradShape shape) : conv_(conv) {
    const WindowAxis first = conv.window.size() == 2 ? conv.window[0] : WindowAxis{};
    const WindowAxis last = conv.window.back();
    y_ = {shape.y, first, last.input, last.output};
    x_ = {shape.x, last, 1, 1};
    // A kernel that lies down the columns is run across the transposed image.
    if (last.kernel == 1) {
      std::swap(y_, x_);
      std::swap(y_.tile, x_.tile);
    }
    down_ = y_.tiles();
    across_ = x_.tiles();
  }

  int64_t tiles() const { return conv_.batch * down_ * across_; }

  // Calls body(index, place) for each of `tiles`, counting from 0.
  template <typename Body>
  void ForEach(Range tiles, const Body& body) const {
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t line = tile / across_;
      const int64_t top = y_.FirstOutput(line % down_);
      for (; tile < std::min(tiles.end, (line + 1) * across_); ++tile) {
        body(tile - tiles.begin, Place{line / down_, top, x_.FirstOutput(tile - line * across_)});
      }
    }
  }

  // As ForEach, but calls whole(index, place, run) for runs of tiles inside a 1-D image. It is
  // for the caller to set their steps.
  template <typename Single, typename Whole>
  void ForEachRun(Range tiles, const Single& single, const Whole& whole) const {
    if (conv_.window.size() != 1) return ForEach(tiles, single);
    const Range interior = x_.Interior();
    const int64_t dilation = x_.window.dilation;
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t at = tile % across_;
      const Place place{tile / across_, 0, x_.FirstOutput(at)};
      if (at < interior.begin || at >= interior.end) {
        single(tile++ - tiles.begin, place);
        continue;
      }
      const TileRun run{std::min(interior.end - at, tiles.end - tile), at % dilation, dilation};
      whole(tile - tiles.begin, place, run);
      tile += run.tiles;
    }
  }

  // Of a tile's first output.
  struct Place {
    int64_t image;
    int64_t top;
    int64_t left;
  };

  TilePixels Inputs(const Place& place) const {
    const int64_t top = place.top * y_.window.stride - y_.window.pad_begin;
    const int64_t left = place.left * x_.window.stride - x_.window.pad_begin;
    const int64_t image = place.image * y_.window.input * x_.window.input;
    const int64_t channels = conv_.input_channels;
    return {(image + top * y_.input_step + left * x_.input_step) * channels,
            y_.window.dilation * y_.input_step * channels,
            x_.window.dilation * x_.input_step * channels,
            y_.Inside(top, y_.inputs(), y_.window.input),
            x_.Inside(left, x_.inputs(), x_.window.input)};
  }

  TilePixels Outputs(const Place& place) const {
    const int64_t image = place.image * y_.window.output * x_.window.output;
    const int64_t channels = conv_.output_channels;
    return {(image + place.top * y_.output_step + place.left * x_.output_step) * channels,
            y_.window.dilation * y_.output_step * channels,
            x_.window.dilation * x_.output_step * channels,
            y_.Inside(place.top, y_.tile.outputs, y_.window.output),
            x_.Inside(place.left, x_.tile.outputs, x_.window.output)};
  }

 private:
  ConvGeometry conv_;
  TiledAxis y_;
  TiledAxis x_;
  int64_t down_;
  int64_t across_;
};

}  // namespace nnmux
