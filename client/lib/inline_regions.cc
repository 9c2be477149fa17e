#include "client/lib/inline_regions.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "shm/dma_buf.h"

namespace nnmux::client {
namespace {

std::span<std::byte> BytesOf(const Region& region) {
  return region.buffer->bytes().subspan(region.offset, region.size);
}

CpuAccess AccessFor(bool is_written) {
  return is_written ? CpuAccess::kReadWrite : CpuAccess::kRead;
}

// The bytes from the first element to the end of the last. `name` is for errors.
absl::StatusOr<size_t> Reach(const Region& region, ElementType type, const Shape& shape,
                             const std::string& name) {
  const std::vector<int64_t>& strides = region.tensor.strides;
  const size_t dense = ByteSize(type, shape);
  if (strides.empty() || dense == 0) return dense;
  if (strides.size() != shape.size()) {
    return Invalid("output ", Quoted(name), " has ", strides.size(), " strides, expected ",
                   shape.size());
  }
  size_t reach = SizeOf(type);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    size_t span = 0;
    if (strides[axis] <= 0 || strides[axis] % SizeOf(type) != 0 ||
        __builtin_mul_overflow(strides[axis], shape[axis] - 1, &span) ||
        __builtin_add_overflow(reach, span, &reach)) {
      return Invalid("output ", Quoted(name), " has the stride ", strides[axis], " on axis ", axis,
                     ", expected a positive multiple of the element size");
    }
  }
  return reach;
}

// Moves `from` past the elements that it writes.
void Spread(const char*& from, std::byte* to, std::span<const int64_t> shape,
            std::span<const int64_t> strides, size_t element) {
  const bool is_run = shape.size() == 1 && strides[0] == static_cast<int64_t>(element);
  if (shape.empty() || is_run) {
    const size_t bytes = is_run ? shape[0] * element : element;
    std::memcpy(to, from, bytes);
    from += bytes;
    return;
  }
  for (int64_t index = 0; index < shape[0]; ++index) {
    Spread(from, to + index * strides[0], shape.subspan(1), strides.subspan(1), element);
  }
}

}  // namespace

absl::StatusOr<InlineRegions> InlineRegions::Of(const BindingSpec& spec) {
  InlineRegions regions;
  regions.inputs_ = spec.inputs;
  regions.outputs_ = spec.outputs;
  for (const bool are_outputs : {false, true}) {
    const std::vector<Region>& list = are_outputs ? spec.outputs : spec.inputs;
    for (size_t index = 0; index < list.size(); ++index) {
      const Region& region = list[index];
      const std::string label = Cat(are_outputs ? "outputs[" : "inputs[", index, "]");
      const size_t size = region.buffer->bytes().size();
      if (region.offset > size || region.size > size - region.offset) {
        return Invalid(label, " has ", region.size, " bytes at offset ", region.offset,
                       ", past the end of its buffer of ", size);
      }
      if (are_outputs && !region.buffer->memory().writable()) {
        return Invalid(label, " is in a read-only buffer");
      }
      std::vector<std::shared_ptr<SharedBuffer>> used = {region.buffer};
      used.insert(used.end(), region.plane_buffers.begin(), region.plane_buffers.end());
      for (const std::shared_ptr<SharedBuffer>& buffer : used) {
        if (buffer == nullptr || !buffer->memory().is_dma_buf()) continue;
        regions.dma_bufs_.emplace_back(buffer->memory().fd(), are_outputs);
      }
    }
  }
  for (const Region& region : spec.inputs) {
    TensorSpec& tensor = regions.tensors_.emplace_back(region.tensor);
    // The planes of other buffers follow the region, each from its offset to its buffer's end.
    size_t end = region.size;
    for (size_t plane = 0; tensor.frame && plane < NNMUX_MAX_PLANES; ++plane) {
      if (region.plane_buffers[plane] == nullptr) continue;
      const size_t size = region.plane_buffers[plane]->bytes().size();
      const size_t offset = std::exchange(tensor.frame->offsets[plane], end);
      if (plane == 0 || offset >= size) {
        return Invalid("a frame's plane ", plane, " is at offset ", offset,
                       " of another buffer of ", size,
                       " bytes; expected a later plane, inside that buffer");
      }
      end += size - offset;
    }
  }
  regions.joined_.resize(spec.inputs.size());
  return regions;
}

absl::Status InlineRegions::Arrange(std::span<const PlannedOutput> outputs) {
  if (outputs_.size() != outputs.size()) {
    return Invalid(outputs_.size(), " outputs are given, expected ", outputs.size());
  }
  std::vector<Region> arranged(outputs.size());
  for (const bool named : {true, false}) {
    for (const Region& region : outputs_) {
      if (region.tensor.name.empty() == named) continue;
      size_t place = 0;
      while (place < outputs.size() &&
             (arranged[place].buffer != nullptr ||
              (named && outputs[place].name != Printable(region.tensor.name)))) {
        ++place;
      }
      if (place == outputs.size()) {
        return Invalid("output ", Quoted(region.tensor.name),
                       " is not the model's, or is given twice");
      }
      arranged[place] = region;
    }
  }
  outputs_ = std::move(arranged);
  return absl::OkStatus();
}

absl::Status InlineRegions::CheckOverlaps() const {
  for (const Region& output : outputs_) {
    const auto overlaps = [&](const Region& other) {
      return &other != &output && output.size != 0 && other.size != 0 &&
             other.buffer->memory().identity() == output.buffer->memory().identity() &&
             other.offset < output.offset + output.size &&
             output.offset < other.offset + other.size;
    };
    if (std::any_of(inputs_.begin(), inputs_.end(), overlaps) ||
        std::any_of(outputs_.begin(), outputs_.end(), overlaps)) {
      return Invalid("output ", &output - outputs_.data(), " overlaps another input or output");
    }
  }
  return absl::OkStatus();
}

absl::Status InlineRegions::Fit(const Planned& plan) {
  NNMUX_RETURN_IF_ERROR(Arrange(plan.outputs));
  input_bytes_ = plan.input_bytes;
  input_bytes_.resize(inputs_.size());
  const Inputs given = Gather();
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (given.data[index].size() != input_bytes_[index]) {
      return Invalid("inputs[", index, "] needs ", input_bytes_[index],
                     " bytes, but its region has ", given.data[index].size());
    }
    // As with a local daemon, a tensor of known shape has only the start of its room.
    if (joined_[index].empty()) inputs_[index].size = input_bytes_[index];
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const PlannedOutput& output = plan.outputs[index];
    Region& region = outputs_[index];
    if (region.tensor.type != 0 && region.tensor.type != static_cast<int32_t>(output.type)) {
      return Invalid("output ", Quoted(output.name), " is given another type than the model's, ",
                     Name(output.type));
    }
    if (!output.shape) {
      if (region.tensor.strides.empty()) continue;
      return Invalid("output ", Quoted(output.name),
                     " has strides, but its shape depends on the data");
    }
    NNMUX_ASSIGN_OR_RETURN(const size_t reach,
                           Reach(region, output.type, *output.shape, output.name));
    if (reach > region.size) {
      return absl::OutOfRangeError(Cat("output ", Quoted(output.name), " needs ", reach,
                                       " bytes, but its region has ", region.size));
    }
    region.size = reach;
  }
  return CheckOverlaps();
}

Inputs InlineRegions::Gather() {
  Inputs inputs = {tensors_};
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Region& region = inputs_[index];
    std::span<const std::byte> bytes = BytesOf(region);
    std::vector<std::byte>& joined = joined_[index];
    joined.clear();
    for (size_t plane = 0; region.tensor.frame && plane < NNMUX_MAX_PLANES; ++plane) {
      if (region.plane_buffers[plane] == nullptr) continue;
      if (joined.empty()) joined.assign(bytes.begin(), bytes.end());
      const auto rest =
          region.plane_buffers[plane]->bytes().subspan(region.tensor.frame->offsets[plane]);
      joined.insert(joined.end(), rest.begin(), rest.end());
    }
    if (!joined.empty()) bytes = joined;
    inputs.data.push_back(bytes.first(std::min(bytes.size(), input_bytes_[index])));
  }
  return inputs;
}

absl::Status InlineRegions::Scatter(std::span<const Output> outputs) const {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Output& output = outputs[index];
    NNMUX_ASSIGN_OR_RETURN(const size_t reach,
                           Reach(outputs_[index], output.type, output.shape, output.name));
    if (reach <= outputs_[index].size) continue;
    return absl::OutOfRangeError(Cat("output ", Quoted(output.name), " needs ", reach,
                                     " bytes, but its region has ", outputs_[index].size));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Output& output = outputs[index];
    const std::vector<int64_t>& strides = outputs_[index].tensor.strides;
    std::byte* const to = BytesOf(outputs_[index]).data();
    const char* from = output.data.data();
    if (output.data.empty()) continue;
    if (strides.empty()) {
      std::memcpy(to, from, output.data.size());
    } else {
      Spread(from, to, output.shape, strides, SizeOf(output.type));
    }
  }
  return absl::OkStatus();
}

absl::Status InlineRegions::BeginAccess() const {
  absl::Status status;
  for (const auto& [fd, is_written] : dma_bufs_)
    status.Update(BeginCpuAccess(fd, AccessFor(is_written)));
  return status;
}

void InlineRegions::EndAccess() const {
  for (const auto& [fd, is_written] : dma_bufs_)
    EndCpuAccess(fd, AccessFor(is_written)).IgnoreError();
}

}  // namespace nnmux::client
