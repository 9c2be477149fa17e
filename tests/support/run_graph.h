// Runs graphs on the CPU backend, in this process.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "graph/builder.h"

namespace nnmux::testing {

using Tensors = std::vector<Tensor>;

struct RunOptions {
  int threads = 2;
  // Receives the nodes that ran, after all rewrites, with their times in the fastest repeat.
  std::vector<StepReport>* profile = nullptr;
  int repeats = 1;
  // If set, compiles the graph in place of the CPU backend, which it is given.
  std::function<absl::StatusOr<std::shared_ptr<const Executable>>(Graph graph, const Backend& cpu)>
      compile;
};

// Compiles and runs `graph`. Each input and output ends at a guard page.
absl::StatusOr<Tensors> RunGraph(Graph graph, const Tensors& inputs,
                                 const RunOptions& options = {});

// The same for the graph that `build` makes from one value for each of `inputs`, whose shapes are
// not known until after compilation.
absl::StatusOr<Tensors> RunBuilt(const std::function<Values(Builder&, const Values&)>& build,
                                 const Tensors& inputs, const RunOptions& options = {});

// Calls `body` once for each SIMD target of this machine, with kernels held to that target.
void ForEachSimdTarget(const std::function<void()>& body);

// Uniform in [low, high], of any integer, float or bool type that C++ has.
Tensor RandomTensor(std::mt19937& random, ElementType type, Shape shape, double low = -1,
                    double high = 1);

// Empty if types and shapes are equal and every element is within `absolute` plus `relative` times
// the largest finite magnitude in `expected`; else what differs. NaN equals NaN.
std::string Difference(const Tensor& actual, const Tensor& expected, double relative = 1e-5,
                       double absolute = 0);

}  // namespace nnmux::testing
