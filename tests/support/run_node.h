// Runs one operator on the CPU backend.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string_view>
#include <vector>

#include "graph/operator.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {

// The inputs at `constants` become constants, and the others the graph's inputs.
inline absl::StatusOr<Tensors> RunNode(const NodeSpec& spec,
                                       const std::vector<std::optional<Tensor>>& inputs,
                                       size_t output_count = 1, InputSet constants = {},
                                       const RunOptions& options = {}) {
  Graph graph;
  Values values(inputs.size());
  Tensors fed;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) continue;
    if (constants.Has(index)) {
      values[index] = graph.AddConstant(*inputs[index]);
    } else {
      values[index] = graph.AddInput("", inputs[index]->type());
      fed.push_back(*inputs[index]);
    }
  }
  Builder builder(graph);
  for (Value* output : builder.Add(spec, values, output_count)) graph.AddOutput(output);
  NNMUX_RETURN_IF_ERROR(builder.status());
  return RunGraph(std::move(graph), fed, options);
}

// Whether a run gave `expected`, within the tolerances of Difference().
inline ::testing::AssertionResult Gives(const absl::StatusOr<Tensors>& result,
                                        const Tensors& expected, double relative = 1e-5,
                                        double absolute = 0) {
  if (!result.ok()) return ::testing::AssertionFailure() << result.status();
  if (result->size() != expected.size())
    return ::testing::AssertionFailure() << "wrong output count";
  for (size_t index = 0; index < expected.size(); ++index) {
    const std::string difference =
        Difference((*result)[index], expected[index], relative, absolute);
    if (!difference.empty())
      return ::testing::AssertionFailure() << "output " << index << ": " << difference;
  }
  return ::testing::AssertionSuccess();
}

// Whether a run failed with an error that holds `text`.
inline ::testing::AssertionResult IsRefused(const absl::StatusOr<Tensors>& result,
                                            std::string_view text) {
  if (result.status().ToString().find(text) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "got " << result.status();
}

}  // namespace nnmux::testing
