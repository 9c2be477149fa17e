#include "daemon/core/stream_state.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/checked.h"
#include "daemon/core/arguments.h"
#include "daemon/core/served_name.h"

namespace nnmux {
namespace {

StreamState::Ports AllOf(const std::vector<Port>& ports) {
  StreamState::Ports all = {ports, std::vector<size_t>(ports.size())};
  std::iota(all.places.begin(), all.places.end(), 0);
  return all;
}

// Takes the port of that name from the client, and returns its place.
absl::StatusOr<size_t> Take(StreamState::Ports& free, std::string_view name,
                            std::string_view role) {
  const auto found = std::ranges::find(free.ports, ServedName(name), &Port::name);
  if (found == free.ports.end()) {
    return Invalid("the model has no ", role, " ", Quoted(name), " left to feed back; it has ",
                   ListNames(free.ports));
  }
  const auto entry = free.places.begin() + (found - free.ports.begin());
  const size_t place = *entry;
  free.places.erase(entry);
  free.ports.erase(found);
  return place;
}

absl::StatusOr<Shape> ShapeOf(const Port& port, std::span<const int64_t> given) {
  Shape shape(given.begin(), given.end());
  if (shape.empty() && port.dimensions) {
    for (const Dimension& dimension : *port.dimensions) {
      if (dimension.extent == Dimension::kDynamic) {
        return Invalid("its dimension ", shape.size(),
                       " is dynamic, so the feedback must give its shape");
      }
      shape.push_back(dimension.extent);
    }
  }
  NNMUX_RETURN_IF_ERROR(CheckInputShape(port, shape));
  return shape;
}

// The machine is little-endian, so a narrower integer is the start of a wider one.
void FillWithZeroPoint(const Port& port, std::span<std::byte> data) {
  const int64_t zero_point = port.zero_point;
  const size_t size = SizeOf(port.type);
  if (zero_point == 0 || IsFloat(port.type) || size > sizeof zero_point) return;
  for (size_t at = 0; at < data.size(); at += size) std::memcpy(&data[at], &zero_point, size);
}

}  // namespace

absl::StatusOr<StreamState> StreamState::Create(const CompiledModel& model,
                                                std::span<const FeedbackArgument> feedback,
                                                Charge charge) {
  StreamState state(std::move(charge));
  state.inputs_ = AllOf(model.inputs);
  state.outputs_ = AllOf(model.outputs);
  for (const FeedbackArgument& entry : feedback)
    NNMUX_RETURN_IF_ERROR(state.AddFeedback(model, entry));
  for (size_t index = 0; index < model.states.size(); ++index) {
    const ModelState& own = model.states[index];
    state.tensors_.push_back({model.inputs.size() + index, model.outputs.size() + index,
                              Cat("the next value of variable ", Quoted(own.name)),
                              own.initial.shape(), own.initial.byte_size()});
  }
  NNMUX_RETURN_IF_ERROR(state.Allocate());
  for (const Tensor& tensor : state.tensors_) {
    const std::span<std::byte> data(state.Data(kInitial, tensor), tensor.bytes);
    if (tensor.input < model.inputs.size()) {
      FillWithZeroPoint(model.inputs[tensor.input], data);
    } else {
      std::copy_n(model.states[tensor.input - model.inputs.size()].initial.data(), data.size(),
                  data.data());
    }
  }
  return state;
}

absl::Status StreamState::AddFeedback(const CompiledModel& model,
                                      const FeedbackArgument& feedback) {
  NNMUX_ASSIGN_OR_RETURN(const size_t input, Take(inputs_, feedback.input, "input"));
  NNMUX_ASSIGN_OR_RETURN(const size_t output, Take(outputs_, feedback.output, "output"));
  const Port& from = model.outputs[output];
  const Port& to = model.inputs[input];
  if (from.type != to.type) {
    return Invalid(PortLabel("output", from), " is ", Name(from.type), ", but ",
                   PortLabel("input", to), " is ", Name(to.type));
  }
  const absl::StatusOr<Shape> shape = ShapeOf(to, feedback.shape);
  if (!shape.ok()) return WithContext(shape.status(), PortLabel("input", to));
  tensors_.push_back({input, output, PortLabel("output", from), *shape, ByteSize(to.type, *shape)});
  return absl::OkStatus();
}

absl::Status StreamState::Allocate() {
  for (Tensor& tensor : tensors_) {
    tensor.offset = copy_bytes_;
    copy_bytes_ += RoundUp(tensor.bytes, kAlignment);
  }
  NNMUX_RETURN_IF_ERROR(WithContext(charge_.Add(Resource::kWorkingBytes, kCopies * copy_bytes_),
                                    "the stream's state"));
  NNMUX_ASSIGN_OR_RETURN(memory_, AlignedBytes::Allocate(kCopies * copy_bytes_));
  return absl::OkStatus();
}

std::vector<Shape> StreamState::AllInputShapes(std::span<const Shape> given) const {
  std::vector<Shape> shapes(given.size() + tensors_.size());
  for (size_t index = 0; index < given.size(); ++index)
    shapes[inputs_.places[index]] = given[index];
  for (const Tensor& tensor : tensors_) shapes[tensor.input] = tensor.shape;
  return shapes;
}

absl::Status StreamState::CheckShape(const Tensor& tensor, const Shape& shape) {
  if (shape == tensor.shape) return absl::OkStatus();
  return Invalid(tensor.label, " has the shape ", ToString(shape),
                 ", but the state that it is fed back to has ", ToString(tensor.shape));
}

absl::Status StreamState::CheckShapes(const Plan& plan) const {
  for (const Tensor& tensor : tensors_) {
    if (const std::optional<Shape>& shape = plan.output_shapes()[tensor.output]) {
      NNMUX_RETURN_IF_ERROR(CheckShape(tensor, *shape));
    }
  }
  return absl::OkStatus();
}

absl::Status StreamState::CheckShapes(const Request& finished) const {
  for (const Tensor& tensor : tensors_) {
    NNMUX_RETURN_IF_ERROR(CheckShape(tensor, finished.outputs[tensor.output].shape));
  }
  return absl::OkStatus();
}

void StreamState::Attach(Request& request) {
  written_ = current_ == kFirst ? kSecond : kFirst;
  for (const Tensor& tensor : tensors_) {
    request.inputs[tensor.input] = Data(current_, tensor);
    request.outputs[tensor.output].data = Data(written_, tensor);
    request.outputs[tensor.output].capacity = tensor.bytes;
  }
}

void StreamState::Commit() { current_ = written_; }

void StreamState::Reset() { current_ = written_ = kInitial; }

}  // namespace nnmux
