// What the movement family's kernels share.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "kernels/registry.h"

namespace nnmux {

void AddCopyKernels(Registry& registry);
void AddGatherKernels(Registry& registry);
void AddScatterKernels(Registry& registry);
void AddGeneratorKernels(Registry& registry);
void AddTopKKernel(Registry& registry);
void AddSuppressionKernel(Registry& registry);
void AddPositionKernels(Registry& registry);
void AddUniqueKernel(Registry& registry);
void AddCol2ImKernels(Registry& registry);

// What a long copy costs when its data is in the last-level cache.
inline constexpr double kCopyNanosecondsPerByte = 0.06;

// memcpy, without the call for the sizes of single elements.
inline void CopyBytes(const std::byte* from, int64_t size, std::byte* to) {
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 8) {
    std::memcpy(to, from, 8);
  } else if (size == 1) {
    *to = *from;
  } else {
    std::memcpy(to, from, size);
  }
}

// Cuts [begin, end) where rows of `length` meet, and calls body(row, offset, count) for each part
// until it returns false. With this a task can end inside a row, however long rows are.
template <typename Body>
void ForEachRowPart(int64_t begin, int64_t end, int64_t length, Body body) {
  if (begin >= end) return;
  int64_t offset = begin % length;
  for (int64_t row = begin / length; begin < end; ++row, offset = 0) {
    const int64_t count = std::min(length - offset, end - begin);
    if (!body(row, offset, count)) return;
    begin += count;
  }
}

using RangeBody = std::function<void(const Task& task, int64_t begin, int64_t end)>;

// Appends steps of one short task each, which call `body` for ranges that cover [0, units) in
// order.
void AppendSerialSteps(int64_t units, double nanoseconds_per_unit, RangeBody body, Work& work);

// An array of T in a node's scratch memory.
template <typename T>
class ScratchArray {
 public:
  ScratchArray() = default;
  ScratchArray(int64_t count, Work& work) : offset_(work.scratch_bytes) {
    work.scratch_bytes += RoundUp(count * static_cast<int64_t>(sizeof(T)), kAlignment);
  }

  T* operator()(const Task& task) const {
    return reinterpret_cast<T*>(task.scratch<std::byte>() + offset_);
  }

 private:
  size_t offset_ = 0;
};

// For kernels that write a list in `parts` and its length to output 1. `bounds` has parts + 1
// entries; earlier steps put the length of part i in entry i + 1. These steps add the lengths up,
// so that part i is [bounds[i], bounds[i + 1]) of the list, and write output 1.
void AppendListBoundsSteps(ScratchArray<int64_t> bounds, int64_t parts, Work& work);

// Creator::check for kernels that compute with input 0: it must have a C++ type.
absl::Status CheckNativeType(const Node& node);

// An input of int32 or int64 indices.
class IndexInput {
 public:
  IndexInput(const Node& node, size_t position)
      : position_(position), wide_(node.inputs[position]->type == ElementType::kInt64) {}

  int64_t Read(const Task& task, int64_t at) const {
    return wide_ ? task.input<int64_t>(position_)[at] : task.input<int32_t>(position_)[at];
  }

  // Calls body(at, place) for elements [begin, end), as places on an axis of `extent`, where
  // negative ones count from the end. At one out of range, fails the task and returns false.
  template <typename Body>
  bool ForEachPlace(const Task& task, int64_t begin, int64_t end, int64_t extent, Body body) const {
    const auto visit = [&](const auto* indices) {
      for (int64_t at = begin; at < end; ++at) {
        const int64_t index = indices[at];
        const int64_t place = index < 0 ? index + extent : index;
        if (place < 0 || place >= extent) {
          FailOutOfRange(task, at, index, extent);
          return false;
        }
        body(at, place);
      }
      return true;
    };
    return wide_ ? visit(task.input<int64_t>(position_)) : visit(task.input<int32_t>(position_));
  }

 private:
  static void FailOutOfRange(const Task& task, int64_t at, int64_t index, int64_t extent);

  size_t position_;
  bool wide_;
};

}  // namespace nnmux
