// Turns JPEG, PNG and BMP pictures into frames for a model's inputs.
#pragma once

#include <string_view>
#include <vector>

#include "client/cli/data/input.h"
#include "client/cli/data/port.h"

namespace nnmux::cli {

// A pixel p, from 0 to 255, stands for the real number (p - mean) * scale. Each list is empty, or
// has one value, or one for each of the input's channels.
struct PictureOptions {
  std::vector<double> mean;   // By default 0.
  std::vector<double> scale;  // By default 1/255, or 1 for integers that are not quantised.
  bool bgr = false;
};

// Judges by the first bytes.
bool IsPicture(std::string_view file);

// Decodes `file` to as many channels as `port` has. The daemon does the rest.
absl::StatusOr<Input> PictureToInput(std::string_view file, const Port& port,
                                     const PictureOptions& options);

}  // namespace nnmux::cli
