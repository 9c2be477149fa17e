#include "kernels/recurrent/gates.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent/gates.cc"
#include <hwy/foreach_target.h>
// These come after foreach_target.h.
#include "kernels/simd/math-inl.h"
#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kTag;
using Vector = hn::Vec<hn::ScalableTag<float>>;
using Kind = GateActivation::Kind;

HWY_NOINLINE Vector ActivateRarely(const GateActivation& activation, Vector x) {
  const Vector zero = hn::Zero(kTag);
  const Vector one = hn::Set(kTag, 1);
  const Vector alpha = hn::Set(kTag, activation.alpha);
  const Vector beta = hn::Set(kTag, activation.beta);
  switch (activation.kind) {
    case Kind::kRelu:
      return AtLeast(x, zero);
    case Kind::kSoftsign:
      return x / (one + hn::Abs(x));
    case Kind::kSoftplus:
      return AtLeast(x, zero) + Log(kTag, one + Exp(kTag, hn::Neg(hn::Abs(x))));
    case Kind::kLeakyRelu:
      return LeakyRelu(kTag, x, activation.alpha);
    case Kind::kThresholdedRelu:
      return hn::IfThenZeroElse(x < alpha, x);
    case Kind::kElu:
      return hn::IfThenElse(x < zero, alpha * (Exp(kTag, x) - one), x);
    case Kind::kAffine:
      return hn::MulAdd(alpha, x, beta);
    case Kind::kScaledTanh:
      return alpha * Tanh(kTag, beta * x);
    default:
      return HardSigmoid(kTag, x, activation.alpha, activation.beta);
  }
}

HWY_INLINE Vector Activate(const GateActivation& activation, Vector x) {
  if (activation.kind == Kind::kSigmoid) return Sigmoid(kTag, x);
  if (activation.kind == Kind::kTanh) return Tanh(kTag, x);
  return ActivateRarely(activation, x);
}

// One vector of units.
class Lanes {
 public:
  HWY_INLINE Lanes(const Units& units, float clip, int64_t at)
      : units_(units), clip_(clip), at_(at) {}

  HWY_INLINE Vector Load(const float* from, int gate = 0) const {
    return LoadUpTo(kTag, from + gate * units_.gate_stride + at_, units_.count - at_);
  }
  HWY_INLINE void Store(Vector values, float* to) const {
    StoreUpTo(values, kTag, to + at_, units_.count - at_);
  }
  HWY_INLINE Vector Input(int gate) const { return Load(units_.gates, gate); }
  HWY_INLINE Vector Gate(const GateActivation& activation, Vector input) const {
    return Activate(activation, Clamped(kTag, input, -clip_, clip_));
  }
  HWY_INLINE void Emit(Vector hidden) const {
    Store(hidden, units_.next);
    Store(hidden, units_.output);
  }

 private:
  const Units& units_;
  float clip_;
  int64_t at_;
};

constexpr int64_t kStep = hn::MaxLanes(kTag);

void UpdateRnn(const RecurrentOptions& options, const GateActivation* activations,
               const Units& units) {
  for (int64_t at = 0; at < units.count; at += kStep) {
    const Lanes lanes(units, options.clip, at);
    lanes.Emit(lanes.Gate(activations[0], lanes.Input(0)));
  }
}

enum GruGate { kUpdate, kReset, kHidden };

void ResetGru(const RecurrentOptions& options, const GateActivation* activations,
              const Units& units) {
  for (int64_t at = 0; at < units.count; at += kStep) {
    const Lanes lanes(units, options.clip, at);
    const Vector reset = lanes.Gate(activations[0], lanes.Input(kReset));
    lanes.Store(reset * lanes.Load(units.previous), units.extra);
  }
}

void UpdateGru(const RecurrentOptions& options, const GateActivation* activations,
               const Units& units) {
  for (int64_t at = 0; at < units.count; at += kStep) {
    const Lanes lanes(units, options.clip, at);
    Vector input = lanes.Input(kHidden);
    if (options.linear_before_reset) {
      const Vector reset = lanes.Gate(activations[0], lanes.Input(kReset));
      input = hn::MulAdd(reset, lanes.Load(units.extra), input);
    }
    const Vector candidate = lanes.Gate(activations[1], input);
    const Vector update = lanes.Gate(activations[0], lanes.Input(kUpdate));
    lanes.Emit(hn::MulAdd(update, lanes.Load(units.previous),
                          hn::NegMulAdd(update, candidate, candidate)));
  }
}

enum LstmGate { kInput, kOutput, kForget, kCandidate };

void UpdateLstm(const RecurrentOptions& options, const GateActivation* activations,
                const Units& units) {
  for (int64_t at = 0; at < units.count; at += kStep) {
    const Lanes lanes(units, options.clip, at);
    Vector cell = lanes.Load(units.extra);
    const auto peeping_gate = [&](LstmGate gate) NNMUX_SIMD_LAMBDA {
      Vector sum = lanes.Input(gate);
      if (units.peepholes != nullptr)
        sum = hn::MulAdd(lanes.Load(units.peepholes, gate), cell, sum);
      return lanes.Gate(activations[0], sum);
    };
    const Vector input = peeping_gate(kInput);
    const Vector forget = options.input_forget ? hn::Set(kTag, 1) - input : peeping_gate(kForget);
    cell = hn::MulAdd(forget, cell, input * lanes.Gate(activations[1], lanes.Input(kCandidate)));
    lanes.Store(cell, units.extra);
    lanes.Emit(peeping_gate(kOutput) * Activate(activations[2], cell));
  }
}

}  // namespace

GateFunctions FindGateFunctions(const RecurrentOptions& options) {
  if (options.cell == RecurrentCell::kRnn) return {UpdateRnn};
  if (options.cell == RecurrentCell::kLstm) return {UpdateLstm};
  return {UpdateGru, options.linear_before_reset ? nullptr : ResetGru};
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(FindGateFunctions);

GateFunctions BestGateFunctions(const RecurrentOptions& options) {
  return HWY_DYNAMIC_DISPATCH(FindGateFunctions)(options);
}

}  // namespace nnmux
#endif
