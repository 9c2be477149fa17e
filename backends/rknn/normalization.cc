#include "backends/rknn/normalization.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace nnmux::rknn {
namespace {

absl::StatusOr<std::vector<float>> ParseNumbers(const std::map<std::string, std::string>& settings,
                                                const std::string& key) {
  std::vector<float> numbers;
  const auto found = settings.find(key);
  if (found == settings.end()) return numbers;
  for (const absl::string_view piece : absl::StrSplit(found->second, absl::ByAnyChar(",\n"))) {
    float& number = numbers.emplace_back();
    if (!absl::SimpleAtof(piece, &number) || !std::isfinite(number) ||
        (key == "std" && number == 0)) {
      return Invalid("rknn.", key, " has ", Quoted(std::string(piece)), "; expected a number",
                     key == "std" ? " other than 0" : "");
    }
  }
  return numbers;
}

// 0 unless the input is a float picture.
size_t ChannelsOf(const TensorLayout& input) {
  const bool is_picture = input.shape.size() == 4 && input.attributes.format == abi::Format::kNhwc;
  const bool is_float = input.form != Form::kNative && input.type == ElementType::kFloat32;
  return is_picture && is_float ? input.attributes.dimensions[3] : 0;
}

}  // namespace

absl::StatusOr<Normalization> Normalization::Parse(
    const std::map<std::string, std::string>& settings) {
  Normalization parsed;
  NNMUX_ASSIGN_OR_RETURN(parsed.mean_, ParseNumbers(settings, "mean"));
  NNMUX_ASSIGN_OR_RETURN(parsed.deviation_, ParseNumbers(settings, "std"));
  if (parsed.mean_.empty() != parsed.deviation_.empty()) {
    return Invalid("only one of rknn.mean and rknn.std is given; expected both or neither");
  }
  if (settings.contains("beside")) parsed.portable_file_ = settings.at("beside");
  return parsed;
}

absl::Status Normalization::ApplyTo(std::vector<TensorLayout>& inputs) const {
  size_t all_channels = 0;
  for (const TensorLayout& input : inputs) all_channels += ChannelsOf(input);
  if (mean_.empty()) {
    if (all_channels == 0 || portable_file_.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        Cat("it may normalise its inputs, and so give other answers than ", Quoted(portable_file_),
            "; in the model's settings, give [rknn] the mean and std that it was converted with, "
            "or mean = 0 and std = 1 if it had none"));
  }
  for (const size_t count : {mean_.size(), deviation_.size()}) {
    if (count == 1 || count == all_channels || all_channels == 0) continue;
    return Invalid("rknn.mean and rknn.std have ", mean_.size(), " and ", deviation_.size(),
                   " numbers; expected one, or one for each of the ", all_channels,
                   " channels of the float inputs of rank 4");
  }
  size_t next = 0;
  for (TensorLayout& input : inputs) {
    bool changes_nothing = true;
    for (const size_t end = next + ChannelsOf(input); next < end; ++next) {
      const ChannelScale& channel = input.to_pixels.emplace_back(
          ChannelScale{mean_[next % mean_.size()], deviation_[next % deviation_.size()]});
      changes_nothing = changes_nothing && channel.mean == 0 && channel.deviation == 1;
    }
    if (changes_nothing) input.to_pixels.clear();
  }
  return absl::OkStatus();
}

}  // namespace nnmux::rknn
