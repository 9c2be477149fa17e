// A notation in which a small model of either format takes one line:
//
//   Conv f32[1,4,6,6] #f32[8,4,3,3] strides=[2,2] | Reshape % {1,-1}
//
// "|" parts nodes, and "||" graphs, of which the first is the main one. After the operator come:
//
//   f32[2,3]       an input of the graph
//   #f32[2,3]      a constant of made-up numbers, or with {1,2} after it, of those
//   {1,2}          a constant list of the format's usual index type
//   ~f32[2,3]      a variable tensor of TFLite
//   _              an input that is left out
//   %, %4          the last result; the graph's fifth value, counting from the left
//   >, >i32        a result, which for TFLite has a type; by default one, of the first input's type
//   name=value     an attribute or option
//
// A graph's outputs are the results that nothing uses. Types q8, qu8 and q16 are quantised.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/tensor.h"

namespace nnmux::fuzz {

struct Sketch {
  static constexpr int64_t kAbsent = -1;

  struct Value {
    ElementType type = ElementType::kFloat32;
    bool quantized = false;
    bool variable = false;
    Shape shape;
    std::optional<Tensor> constant;
  };
  struct Node {
    std::string op;
    Ints inputs;
    Ints outputs;
    std::vector<std::pair<std::string, std::string>> attributes;
  };

  std::vector<Value> values;
  std::vector<Node> nodes;
  Ints inputs;
  Ints outputs;
};

// Throws if `text` is wrong.
std::vector<Sketch> ParseSketches(std::string_view text, ElementType index_type);

// The numbers in "[1,2]" or "{1,2}".
std::vector<double> ParseNumbers(const std::string& list);

}  // namespace nnmux::fuzz
