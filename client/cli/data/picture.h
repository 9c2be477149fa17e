// Turns JPEG, PNG and BMP pictures into model inputs.
#pragma once

#include <string_view>
#include <vector>

#include "client/cli/data/array.h"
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

// Decodes `file` and resizes it bilinearly to the size that `port` declares, with channels first
// or last as its shape implies. With neither mean nor scale, an integer input gets the pixels
// themselves (less 128 for int8), which is what quantised vision models expect.
absl::StatusOr<Array> PictureToInput(std::string_view file, const Port& port,
                                     const PictureOptions& options);

}  // namespace nnmux::cli
