// The element-wise function that a fused convolution or matrix product ends with.
#pragma once

#include <limits>
#include <optional>

#include "graph/graph.h"

namespace nnmux {

struct Activation {
  enum class Kind {
    kClamp,  // To [alpha, beta].
    kGelu,
    kGeluTanh,
    kHardSigmoid,
    kHardSwish,
    kLeakyRelu,
    kSigmoid,
    kSwish,
    kTanh,
  };

  // What `node` does to its first input, if it is one of these functions.
  static std::optional<Activation> OfNode(const Node& node);

  // A fused node keeps it in the attributes "activation" and "activation_parameters", and has
  // neither if there is none.
  static Activation Read(const Attributes& attributes);
  void Write(Attributes& attributes) const;

  Kind kind = Kind::kClamp;
  float alpha = -std::numeric_limits<float>::infinity();
  float beta = std::numeric_limits<float>::infinity();
};

}  // namespace nnmux
