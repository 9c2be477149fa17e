// Frames, and tensors with strides. Conversions before and after the model take them as vectors of
// bytes or elements, so that bindings, streams and inline runs see only dense tensors.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/core/binding.h"
#include "daemon/core/frame_argument.h"

namespace nnmux {

// A tensor as a client states it, however it lies in memory. Nothing in it has been checked.
struct LaidOutArgument {
  RegionArgument region;
  std::optional<FrameArgument> frame;
  std::span<const int64_t> strides;  // In bytes; empty if it is dense.
};

struct PortConversion {
  bool operator==(const PortConversion&) const = default;

  size_t index = 0;  // Among the client's ports.
  Shape shape;       // The model's.
  std::optional<FrameConversion> frame;
  Ints strides;  // In elements, if it is no frame.
};

// What a Target has in place of the model's executable and inputs. An output with strides keeps its
// port, and is a vector in the plan.
struct Conversions {
  // Whether an execution made for one serves the other, given equal shapes. Either may be null.
  static bool Alike(const Conversions* a, const Conversions* b);

  Charge charge;
  std::vector<PortConversion> converted_inputs;
  std::vector<PortConversion> converted_outputs;
  // These end with the planes that lie in buffers of their own. The executable has those after
  // all of the model's inputs.
  std::vector<Port> inputs;
  size_t plane_inputs = 0;
  size_t model_inputs = 0;
  std::shared_ptr<const Executable> executable;
};

// A request in which every tensor is dense.
struct DenseRequest {
  // Takes as long as planning. `outputs` is empty for a call that does not place them. With no
  // frame and no strides, it only copies.
  static absl::StatusOr<DenseRequest> Of(Core& core, const Requester& requester, Target target,
                                         std::span<const LaidOutArgument> inputs,
                                         std::span<const LaidOutArgument> outputs = {});

  Target target;
  // In the positions given, and then the planes that lie in buffers of their own. The size of a
  // converted input is exactly what it needs.
  std::vector<RegionArgument> inputs;
  std::vector<RegionArgument> outputs;
  // With the position of each.
  std::vector<std::pair<size_t, FrameConversion>> frames;
  // What the shapes of the converted inputs point into.
  std::vector<std::unique_ptr<int64_t>> lengths;
};

}  // namespace nnmux
