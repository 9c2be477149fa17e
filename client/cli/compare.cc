#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/cli/comparison.h"
#include "client/cli/print.h"
#include "client/cli/session.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

// Runs the same inputs on the chosen devices and on the CPU. `option` is added to both.
absl::StatusOr<std::vector<Comparison>> CompareRuns(ModelOptions model, std::string_view option,
                                                    std::string& device) {
  model.device += option;
  NNMUX_ASSIGN_OR_RETURN(const Session tested, Session::Open(model, MissingInputs::kMakeUp));
  model.device = Cat("cpu", option);
  NNMUX_ASSIGN_OR_RETURN(Session reference, Session::Open(model, MissingInputs::kMakeUp));
  reference.inputs = tested.inputs;
  device = tested.model.info().device;
  const Result actual = tested.Infer();
  const Result expected = reference.Infer();
  if (actual.size() != expected.size()) {
    return Unsupported(device, " takes the model whole, so its nodes cannot be compared");
  }
  std::vector<Comparison> comparisons;
  comparisons.reserve(expected.size());
  for (size_t index = 0; index < expected.size(); ++index) {
    comparisons.push_back(CompareTensors(reference.output_ports[index].name, ToArray(actual[index]),
                                         ToArray(expected[index])));
  }
  return comparisons;
}

Json ToJson(const Comparison& comparison) {
  return {{"name", comparison.name},
          {"error", std::isfinite(comparison.error) ? Json(comparison.error) : Json()},
          {"worst", comparison.worst}};
}

}  // namespace

absl::Status Compare(const ModelOptions& model, double tolerance, bool json) {
  std::string device;
  NNMUX_ASSIGN_OR_RETURN(const std::vector<Comparison> outputs, CompareRuns(model, "", device));
  if (device == "cpu") {
    return Invalid("with --device ", Quoted(model.device),
                   " all of the model runs on the CPU, so there is nothing to compare");
  }
  const auto parts = [&](const Comparison& comparison) { return comparison.error > tolerance; };
  const bool agree = std::ranges::none_of(outputs, parts);

  std::optional<Comparison> first;
  std::string verdict = Cat(device, " and cpu agree within ", tolerance);
  if (!agree) {
    std::string unused;
    const auto all = CompareRuns(model, ":intermediates", unused);
    if (all.ok()) {
      const auto found = std::find_if(all->begin() + std::ssize(outputs), all->end(), parts);
      if (found != all->end()) first = *found;
    }
    verdict = first ? Cat(device, " and cpu first part at ", first->name, " ", first->form, ": ",
                          first->worst)
              : all.ok()
                  ? Cat(device, " and cpu differ, but not node by node: the cause is a fusion")
                  : Cat(device, " and cpu differ; ", all.status().message());
  }

  if (json) {
    Json report = {{"device", device}, {"agree", agree}, {"outputs", Json::array()}};
    for (const Comparison& output : outputs) report["outputs"].push_back(ToJson(output));
    report["first_node"] = first ? ToJson(*first) : Json();
    PrintJson(report);
  } else {
    Table rows = {{"OUTPUT", "TENSOR", "ERROR", "WORST"}};
    for (const Comparison& output : outputs) {
      rows.push_back(
          {output.name, output.form, absl::StrFormat("%.2g", output.error), output.worst});
    }
    PrintTable(rows, "llrl");
    if (agree) PrintLine(verdict);
  }
  return agree ? absl::OkStatus() : absl::DataLossError(verdict);
}

}  // namespace nnmux::cli
