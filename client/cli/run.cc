#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/labels.h"
#include "client/cli/data/array.h"
#include "client/cli/data/files.h"
#include "client/cli/data/npy.h"
#include "client/cli/print.h"
#include "client/cli/session.h"

namespace nnmux::cli {
namespace {

absl::Status WriteOutputs(const std::vector<Array>& outputs, const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return Invalid("cannot create ", Quoted(folder), ": ", error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    NNMUX_ASSIGN_OR_RETURN(const std::string file, FormatNpy(outputs[i]));
    NNMUX_RETURN_IF_ERROR(WriteFile(Cat(folder, "/", i, ".npy"), file));
  }
  return absl::OkStatus();
}

// All the values of a small output, or the range of a large one.
std::string Summary(const Array& output) {
  constexpr int64_t kMostListed = 12;
  const auto show = [&](double value) {
    return IsFloat(output.type) ? Cat(value) : absl::StrFormat("%.0f", value);
  };
  std::string summary;
  if (!output.IsNumeric()) return summary;
  if (output.size() <= kMostListed) {
    for (int64_t i = 0; i < output.size(); ++i) summary += show(output.Get(i)) + " ";
    return summary;
  }
  int64_t smallest = 0;
  int64_t largest = 0;
  double sum = 0;
  for (int64_t i = 0; i < output.size(); ++i) {
    const double value = output.Get(i);
    if (value < output.Get(smallest)) smallest = i;
    if (value > output.Get(largest)) largest = i;
    sum += value;
  }
  return Cat("min ", show(output.Get(smallest)), ", mean ", sum / output.size(), ", max ",
             show(output.Get(largest)), " at ", largest);
}

// Classes lie along the last axis that is longer than 1.
int64_t ClassCount(const Array& output) {
  const auto axis = std::find_if(output.shape.rbegin(), output.shape.rend(),
                                 [](int64_t extent) { return extent != 1; });
  return axis == output.shape.rend() ? 1 : *axis;
}

void PrintTopClasses(const Array& output, const Port& port,
                     std::span<const std::string_view> labels, int top) {
  const auto count = static_cast<int64_t>(labels.size());
  for (int64_t start = 0; start < output.size(); start += count) {
    if (output.size() > count) PrintLine(Cat("item ", start / count, ":"));
    const auto score = [&](int64_t index) {
      const double stored = output.Get(start + index);
      return port.scale != 0 ? (stored - port.zero_point) * port.scale : stored;
    };
    const auto rank = [&](int64_t index) {
      return std::isnan(score(index)) ? -HUGE_VAL : score(index);
    };
    Ints order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
    order.resize(std::min<int64_t>(top, count));
    Table rows;
    for (const int64_t index : order) {
      rows.push_back(
          {Cat(index), absl::StrFormat("%.4f", score(index)), std::string(labels[index])});
    }
    PrintTable(rows, "rrl");
  }
}

// Uses the first output that the labels fit.
absl::Status PrintClasses(const std::vector<Array>& outputs, const std::vector<Port>& ports,
                          const RunOptions& options) {
  NNMUX_ASSIGN_OR_RETURN(const std::string file, ReadFile(options.labels));
  const auto lines = ParseLabels(file);
  NNMUX_RETURN_IF_ERROR(WithContext(lines.status(), Cat("--labels ", Quoted(options.labels))));
  absl::Status first_misfit;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto labels = FitLabels(*lines, ClassCount(outputs[i]));
    if (labels.ok()) {
      PrintTopClasses(outputs[i], ports[i], *labels, options.top);
      return absl::OkStatus();
    }
    first_misfit.Update(WithContext(
        labels.status(), Cat("--labels ", Quoted(options.labels), " does not fit output ",
                             Quoted(ports[i].name), " ", TypeAndShape(outputs[i]))));
  }
  return first_misfit;
}

}  // namespace

absl::Status Run(const ModelOptions& model, const RunOptions& options) {
  NNMUX_ASSIGN_OR_RETURN(const Session session, Session::Open(model, MissingInputs::kRefuse));
  const Result result = session.Infer(ToCallOptions(model));
  std::vector<Array> outputs;
  outputs.reserve(result.size());
  for (size_t i = 0; i < result.size(); ++i) outputs.push_back(ToArray(result[i]));

  if (!options.output_dir.empty()) NNMUX_RETURN_IF_ERROR(WriteOutputs(outputs, options.output_dir));
  if (!options.labels.empty()) return PrintClasses(outputs, session.output_ports, options);
  Table rows;
  for (size_t i = 0; i < outputs.size(); ++i) {
    rows.push_back(
        {Cat(i), session.output_ports[i].name, TypeAndShape(outputs[i]), Summary(outputs[i])});
  }
  PrintTable(rows, "rlll");
  return absl::OkStatus();
}

}  // namespace nnmux::cli
