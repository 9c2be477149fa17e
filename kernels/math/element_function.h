// Each element-wise operator as a loop over plain arrays. Broadcasting is the caller's job.
#pragma once

#include <array>
#include <string_view>

#include "exec/step.h"
#include "graph/graph.h"

namespace nnmux {

// The numeric attributes of an operator, which has at most two.
struct ElementParameters {
  float alpha = 0;
  float beta = 0;
};

// `count` elements of each of a node's inputs, without those that are left out, and of its output.
struct ElementBlock {
  std::array<const void*, 3> inputs;
  void* output;
  size_t count;
  ElementParameters parameters;
  const Task* task;
};

struct ElementFunction {
  explicit operator bool() const { return run != nullptr; }

  void (*run)(const ElementBlock& block) = nullptr;
  double nanoseconds = 0;  // For each element.
  // It checks values before it uses them, so they must not change under it.
  bool needs_private_inputs = false;
  ElementParameters parameters;
};

// Empty if the node is not element-wise, or has no function for its types.
ElementFunction FindElementFunction(const Node& node);

// The operator's name, or that of a variant such as "GeluTanh". A Clip with one bound is "Min" or
// "Max".
std::string_view ElementFunctionName(const Node& node);

// The tables behind FindElementFunction(), by that name.
ElementFunction FindVectorFunction(std::string_view name);      // For float32.
ElementFunction FindVectorTrigonometry(std::string_view name);  // For float32.
ElementFunction FindScalarFunction(std::string_view name, ElementType type);
ElementFunction FindVectorCast(ElementType from, ElementType to);
ElementFunction FindScalarCast(ElementType from, ElementType to);
ElementFunction FindFloat8Cast(ElementType from, ElementType to);

}  // namespace nnmux
