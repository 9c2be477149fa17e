// The runtime takes a file's mean and deviation out of every picture, floats too, and does not say
// what they are. So they are declared, and put back into floats that are normalised already.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/rknn/ports.h"

namespace nnmux::rknn {

class Normalization {
 public:
  // From the settings `mean`, `std` and `beside`.
  static absl::StatusOr<Normalization> Parse(const std::map<std::string, std::string>& settings);

  // Gives each float input of rank 4 its channels' values. Fails if none are declared for a file
  // that stands in for a portable one, whose clients would get wrong answers.
  absl::Status ApplyTo(std::vector<TensorLayout>& inputs) const;

 private:
  // One value for all channels, or one for each channel of each such input. Empty if not declared.
  std::vector<float> mean_;
  std::vector<float> deviation_;
  std::string portable_file_;
};

}  // namespace nnmux::rknn
