#include <cmath>
#include <functional>

#include "tests/stress/models/mutants.h"
#include "tests/stress/models/tflite_writer.h"

namespace nnmux::testing {
namespace {

using enum absl::StatusCode;
using tflite::Builtin;
using tflite::Type;
using Operator = TfliteDraft::Operator;
using Tensor = TfliteDraft::Tensor;

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// An int8 network with a float head. Every operator's result is an output.
TfliteDraft Sample() {
  using enum Builtin;
  using Extents = std::vector<int32_t>;
  TfliteDraft draft;
  const auto levels = [&](const char* name, const Extents& shape) {
    return draft.Add({name, shape, Type::INT8, 0, {0.5}, {-3}});
  };
  const auto reals = [&](const char* name, const Extents& shape, size_t count = 0) {
    return draft.Add({name, shape}, BytesOf(std::vector<float>(count, 0.5)));
  };
  const auto list = [&](const char* name, const Extents& shape, const Extents& values) {
    return draft.Add({name, shape, Type::INT32}, BytesOf(values));
  };
  const auto filter = [&](const char* name, const Extents& shape, int32_t axis, size_t count) {
    return draft.Add({name, shape, Type::INT8, 0, {0.5, 0.25}, {0, 0}, axis},
                     std::string(count, 1));
  };
  int32_t last = reals("image", {1, 4, 4, 2});
  draft.inputs = {last};
  const auto then = [&](Builtin code, Extents more, int32_t result) -> Operator& {
    more.insert(more.begin(), std::exchange(last, result));
    draft.outputs.push_back(result);
    return draft.Add(code, std::move(more), result);
  };
  const Extents image = {1, 4, 4, 2};
  const int32_t bias = list("bias", {2}, {1, 2});
  const int32_t full = filter("filter", {2, 3, 3, 2}, 0, 36);
  const int32_t thin = filter("thin filter", {1, 3, 3, 2}, 3, 18);
  const int32_t matrix = reals("matrix", {3, 2}, 6);
  const int32_t row = reals("row", {3}, 3);
  const int32_t margins = list("margins", {2, 2}, {0, 0, 1, 1});
  const int32_t axes = list("axes", {2}, {1, 2});
  const int32_t order = list("order", {2}, {1, 0});
  const int32_t flat = list("flat", {2}, {2, 5});
  then(QUANTIZE, {}, levels("levels", image));
  then(CONV_2D, {full, bias}, levels("convolved", image));
  then(DEPTHWISE_CONV_2D, {thin, bias}, levels("depthwise", image));
  then(MAX_POOL_2D, {}, levels("largest", image));
  then(AVERAGE_POOL_2D, {}, levels("average", image));
  then(ADD, {last}, levels("sum", image));
  then(DEQUANTIZE, {}, reals("reals", image));
  then(MEAN, {axes}, reals("mean", {1, 2}));
  then(FULLY_CONNECTED, {matrix, row}, reals("product", {1, 3}));
  then(MUL, {row}, reals("scaled", {1, 3}));
  then(PAD, {margins}, reals("padded", {1, 5}));
  then(CONCATENATION, {last}, reals("joined", {1, 10})).axis = 1;
  then(RESHAPE, {flat}, reals("reshaped", {2, 5}));
  then(TRANSPOSE, {order}, reals("turned", {5, 2}));
  then(LOGISTIC, {}, reals("scores", {5, 2}));
  return draft;
}

class Mutator {
 public:
  std::vector<Mutant> All() && {
    for (size_t at = 0; at < sound_.operators.size(); ++at) BreakOperator(at);
    for (size_t at = 0; at < sound_.tensors.size(); ++at) BreakTensor(at);
    for (const int32_t index : absent_) {
      const std::string mention = Cat("tensor ", index);
      Add({"an absent input"}, mention, [&](TfliteDraft& it) { it.inputs[0] = index; });
      for (size_t at = 0; at < sound_.outputs.size(); ++at) {
        Add({"an absent output"}, mention, [&](TfliteDraft& it) { it.outputs[at] = index; });
      }
    }
    Add({"an unknown schema", kUnimplemented}, "version 4", [](TfliteDraft& it) { ++it.version; });
    return std::move(mutants_);
  }

 private:
  template <typename Part>
  using Change = std::function<void(Part&)>;

  void Add(const Family& family, const std::string& mention, const Change<TfliteDraft>& change) {
    TfliteDraft draft = sound_;
    change(draft);
    mutants_.push_back(
        {{"TFLite: " + family.name, family.code, family.is_boundless}, mention, draft.Bytes()});
  }

  void BreakOperator(size_t index) {
    const Operator& sound = sound_.operators[index];
    const Builtin code = sound_.codes[sound.code];
    const std::string name = Cat("node ", Quoted(sound_.tensors[sound.outputs[0]].name));
    const auto add = [&](const Family& family, const Change<Operator>& change,
                         const std::string& mention = "") {
      Add(family, mention.empty() ? name : mention,
          [&](TfliteDraft& it) { change(it.operators[index]); });
    };
    Add({"an unknown operator", kUnimplemented}, name,
        [&](TfliteDraft& it) { it.codes[sound.code] = static_cast<Builtin>(9999); });
    add({"an absent operator code"}, [](Operator& op) { op.code = 99; });
    add({"no inputs"}, [](Operator& op) { op.inputs.clear(); });
    add({"a needed input left out"}, [](Operator& op) { op.inputs[0] = -1; });
    add(
        {"no outputs"}, [](Operator& op) { op.outputs.clear(); }, Cat("node '#", index));
    add({"too many outputs"}, [](Operator& op) { op.outputs.push_back(0); });
    add(
        {"an output made twice"}, [](Operator& op) { op.copies = 2; }, "is defined twice");
    for (const int32_t absent : absent_) {
      add(
          {"an absent result"}, [&](Operator& op) { op.outputs[0] = absent; }, Cat("#", index));
    }
    for (size_t at = 0; at < sound.inputs.size(); ++at) {
      add({"a cycle", kInvalidArgument, true},
          [&](Operator& op) { op.inputs[at] = sound_.outputs.back(); });
      for (const int32_t absent : absent_) {
        add({"an absent operand"}, [&](Operator& op) { op.inputs[at] = absent; });
      }
    }
    if (code == Builtin::CONCATENATION) {
      for (const int32_t axis : {2, -3, INT32_MAX, INT32_MIN}) {
        add({"an axis out of range"}, [&](Operator& op) { op.axis = axis; });
      }
    }
    if (!std::string_view(EnumNameBuiltin(code)).ends_with("2D")) {
      return;
    }
    add({"an unknown padding"}, [](Operator& op) { op.padding = 2; });
    add({"an unknown activation", kUnimplemented}, [](Operator& op) { op.activation = 99; });
    for (size_t at = 0; at < 4; ++at) {
      add({"a zero stride", kInvalidArgument, true}, [&](Operator& op) { op.window[at] = 0; });
      add({"a negative stride"}, [&](Operator& op) { op.window[at] = -1; });
      add({"a huge stride", kInvalidArgument, true},
          [&](Operator& op) { op.window[at] = INT32_MAX; });
    }
  }

  void BreakTensor(size_t index) {
    const Tensor& sound = sound_.tensors[index];
    const std::string name = Quoted(sound.name);
    const auto add = [&](const Family& family, const Change<Tensor>& change) {
      Add(family, name, [&](TfliteDraft& it) { change(it.tensors[index]); });
    };
    add({"an unknown type", kUnimplemented}, [](Tensor& it) { it.type = static_cast<Type>(99); });
    add({"a huge rank", kResourceExhausted, true}, [](Tensor& it) { it.shape.resize(17, 1); });
    for (size_t axis = 0; axis < sound.shape.size(); ++axis) {
      add({"a negative extent"}, [&](Tensor& it) { it.shape[axis] = -2; });
    }
    for (size_t at = 0; at < sound.scales.size(); ++at) {
      for (const float scale : {-1.0F, NAN, INFINITY}) {
        add({"an impossible scale"}, [&](Tensor& it) { it.scales[at] = scale; });
      }
      for (const int64_t level : {int64_t{128}, int64_t{-129}, INT64_MAX}) {
        add({"a zero point out of range"}, [&](Tensor& it) { it.zero_points[at] = level; });
      }
    }
    if (!sound.scales.empty()) {
      add({"too many zero points"}, [](Tensor& it) { it.zero_points.push_back(0); });
    }
    if (sound.scales.size() > 1) add({"scales along no axis"}, [](Tensor& it) { it.axis = 4; });
    if (sound.buffer == 0) return;
    add({"an absent buffer"}, [](Tensor& it) { it.buffer = 99; });
    add({"weights without data"}, [](Tensor& it) { it.buffer = 0; });
    Add({"too little data"}, name, [&](TfliteDraft& it) { it.buffers[sound.buffer].pop_back(); });
    Add({"too much data"}, name, [&](TfliteDraft& it) { it.buffers[sound.buffer].push_back(0); });
    add({"a size that overflows", kResourceExhausted, true},
        [](Tensor& it) { it.shape.insert(it.shape.end(), 4, 1 << 16); });
    for (size_t axis = 0; axis < sound.shape.size(); ++axis) {
      add({"a large extent without its data", kInvalidArgument, true},
          [&](Tensor& it) { it.shape[axis] = 1 << 26; });
    }
  }

  const TfliteDraft sound_ = Sample();
  const std::vector<int32_t> absent_ = {static_cast<int32_t>(sound_.tensors.size()), -2, INT32_MAX,
                                        INT32_MIN};
  std::vector<Mutant> mutants_;
};

}  // namespace

std::string SoundTfliteModel() { return Sample().Bytes(); }

std::vector<Mutant> TfliteMutants() { return Mutator().All(); }

}  // namespace nnmux::testing
