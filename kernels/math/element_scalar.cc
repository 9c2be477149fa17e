// Element-wise operators in plain C++: those that have no vector form for their type.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/math/element_loop.h"
#include "kernels/math/math.h"

namespace nnmux {
namespace {

using Parameters = ElementParameters;
using Byte = uint8_t;  // A bool, which is true unless it is 0.

template <typename... Inputs, typename Function>
ElementFunction Slow(Function function) {
  return ElementLoop<Inputs...>(function, kLibraryCallNanoseconds);
}

template <typename T>
T Softplus(T x) {
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

template <typename T>
T FlooredRemainder(T remainder, T divisor) {
  return remainder != 0 && (remainder < T{0}) != (divisor < T{0}) ? remainder + divisor : remainder;
}

template <typename T>
ElementFunction ForAnyNumber(std::string_view name) {
  if (name == "Equal") return ElementLoop<T, T>([](T a, T b) -> Byte { return a == b; });
  if (name == "Less") return ElementLoop<T, T>([](T a, T b) -> Byte { return a < b; });
  if (name == "Greater") return ElementLoop<T, T>([](T a, T b) -> Byte { return a > b; });
  if (name == "LessOrEqual") return ElementLoop<T, T>([](T a, T b) -> Byte { return a <= b; });
  if (name == "GreaterOrEqual") return ElementLoop<T, T>([](T a, T b) -> Byte { return a >= b; });
  if (name == "Sign") {
    return ElementLoop<T>([](T x) -> T { return x > T{0} ? 1 : x < T{0} ? -1 : x; });
  }
  if (name == "Shrink") {
    return Slow<T>([](T x, Parameters p) -> T {
      const auto real = static_cast<double>(x);
      return ConvertNumber<T>(real < -p.alpha ? real + p.beta : real > p.alpha ? real - p.beta : 0);
    });
  }
  return {};
}

// float32 has these on vectors.
template <typename T>
ElementFunction ForOrdered(std::string_view name) {
  if (name == "Max") return ElementLoop<T, T>([](T a, T b) { return Larger(a, b); });
  if (name == "Min") return ElementLoop<T, T>([](T a, T b) { return Smaller(a, b); });
  if (name == "Clip") {
    return ElementLoop<T, T, T>([](T x, T low, T high) { return Smaller(Larger(x, low), high); });
  }
  if (name == "Relu") return ElementLoop<T>([](T x) { return Larger<T>(x, 0); });
  if (name == "Abs") return ElementLoop<T>([](T x) -> T { return x <= T{0} ? 0 - x : x; });
  if (name == "PRelu") return ElementLoop<T, T>([](T x, T a) -> T { return x < T{0} ? x * a : x; });
  return {};
}

// Those too. Signed integers share the loops of unsigned ones.
template <typename T>
ElementFunction ForRing(std::string_view name) {
  if (name == "Add") return ElementLoop<T, T>([](T a, T b) -> T { return a + b; });
  if (name == "Sub") return ElementLoop<T, T>([](T a, T b) -> T { return a - b; });
  if (name == "Mul") return ElementLoop<T, T>([](T a, T b) -> T { return a * b; });
  if (name == "Neg") return ElementLoop<T>([](T x) -> T { return -x; });
  return {};
}

template <typename T>
ElementFunction ForBits(std::string_view name) {
  if (name == "BitwiseAnd") return ElementLoop<T, T>([](T a, T b) -> T { return a & b; });
  if (name == "BitwiseOr") return ElementLoop<T, T>([](T a, T b) -> T { return a | b; });
  if (name == "BitwiseXor") return ElementLoop<T, T>([](T a, T b) -> T { return a ^ b; });
  if (name == "BitwiseNot") return ElementLoop<T>([](T x) -> T { return ~x; });
  if (name == "Left") {
    return ElementLoop<T, T>([](T x, T by) -> T { return by < 8 * sizeof(T) ? x << by : 0; });
  }
  return ForRing<T>(name);
}

void FailDivision(const ElementBlock& block) {
  block.task->Fail(Invalid("an integer divisor is 0, expected any other value"));
}

// The loop for an integer `Function` that needs a divisor other than 0.
template <typename T, typename Function>
ElementFunction Dividing(Function) {
  constexpr double kDivisionNanoseconds = 8;
  return {.run =
              [](const ElementBlock& block) {
                const T* dividends = static_cast<const T*>(block.inputs[0]);
                const T* divisors = static_cast<const T*>(block.inputs[1]);
                const size_t count = block.count;
                T zeros = 0;
                for (size_t at = 0; at < count; ++at) zeros |= divisors[at] == 0 ? 1 : 0;
                if (zeros != 0) return FailDivision(block);
                T* output = static_cast<T*>(block.output);
                for (size_t at = 0; at < count; ++at) {
                  output[at] = Function()(dividends[at], divisors[at]);
                }
              },
          .nanoseconds = kDivisionNanoseconds,
          .needs_private_inputs = true};
}

// Dividing the lowest integer by -1 would trap.
template <typename T>
bool IsMinusOne(T value) {
  return std::is_signed_v<T> && value == static_cast<T>(-1);
}

// Doubles divide integers of up to 32 bits exactly, and in vectors.
template <typename T>
T Quotient(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) <= sizeof(int32_t), double, T>;
  // Dividing by 1 in place of -1, and then negating, needs no branch.
  const T negate = IsMinusOne(b) ? -1 : 0;
  const T divisor = (b ^ negate) - negate;
  const auto quotient = static_cast<T>(static_cast<Wide>(a) / static_cast<Wide>(divisor));
  return (quotient ^ negate) - negate;
}

template <typename T>
T Remainder(T a, T b) {
  return IsMinusOne(b) ? 0 : a % b;
}

template <typename T>
T IntegerPower(T base, T exponent) {
  // A negative power is a fraction, which truncates to 0.
  if (exponent < T{0} && base != 1 && !IsMinusOne(base)) return 0;
  T power = 1;
  for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) power *= base;
    base *= base;
  }
  return power;
}

template <typename T>
ElementFunction ForInteger(std::string_view name) {
  using Unsigned = std::make_unsigned_t<T>;
  if (name == "Div") return Dividing<T>([](T a, T b) { return Quotient(a, b); });
  if (name == "Fmod") return Dividing<T>([](T a, T b) { return Remainder(a, b); });
  if (name == "Mod") {
    return Dividing<T>([](T a, T b) { return FlooredRemainder(Remainder(a, b), b); });
  }
  if (name == "Pow") return Slow<T, T>([](T a, T b) { return IntegerPower(a, b); });
  if (name == "Right") {
    return ElementLoop<T, Unsigned>([](T x, Unsigned by) -> T {
      return by < 8 * sizeof(T) ? x >> by : x < T{0} ? -1 : 0;
    });
  }
  const ElementFunction function = ForBits<Unsigned>(name);
  return function ? function : ForOrdered<T>(name);
}

template <typename T>
ElementFunction ForColdFloat(std::string_view name) {
  if (name == "Sinh") return Slow<T>([](T x) { return std::sinh(x); });
  if (name == "Cosh") return Slow<T>([](T x) { return std::cosh(x); });
  if (name == "Asinh") return Slow<T>([](T x) { return std::asinh(x); });
  if (name == "Acosh") return Slow<T>([](T x) { return std::acosh(x); });
  if (name == "Atanh") return Slow<T>([](T x) { return std::atanh(x); });
  if (name == "Expm1") return Slow<T>([](T x) { return std::expm1(x); });
  if (name == "Log1p") return Slow<T>([](T x) { return std::log1p(x); });
  if (name == "Pow") return Slow<T, T>([](T a, T b) { return std::pow(a, b); });
  if (name == "Fmod") return Slow<T, T>([](T a, T b) { return std::fmod(a, b); });
  if (name == "Mod") {
    return Slow<T, T>(
        [](T a, T b) { return std::copysign(FlooredRemainder(std::fmod(a, b), b), b); });
  }
  if (name == "ThresholdedRelu") {
    return ElementLoop<T>([](T x, Parameters p) -> T { return x > p.alpha ? x : 0; });
  }
  if (name == "IsNaN") return ElementLoop<T>([](T x) -> Byte { return std::isnan(x); });
  if (name == "IsInf") {
    return ElementLoop<T>([](T x, Parameters p) -> Byte {
      constexpr T kInfinity = std::numeric_limits<T>::infinity();
      return ((x == -kInfinity) & (p.alpha != 0)) | ((x == kInfinity) & (p.beta != 0));
    });
  }
  return {};
}

ElementFunction ForDoubleActivation(std::string_view name) {
  using T = double;
  if (name == "Sigmoid") return Slow<T>([](T x) { return 1 / (1 + std::exp(-x)); });
  if (name == "Softplus") return Slow<T>([](T x) { return Softplus(x); });
  if (name == "Softsign") return Slow<T>([](T x) { return x / (1 + std::abs(x)); });
  if (name == "Mish") return Slow<T>([](T x) { return x * std::tanh(Softplus(x)); });
  if (name == "Gelu")
    return Slow<T>([](T x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
  if (name == "GeluTanh") {
    return Slow<T>([](T x) {
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * x * (1 + 0.044715 * x * x)));
    });
  }
  if (name == "Swish") {
    return Slow<T>([](T x, Parameters p) { return x / (1 + std::exp(-p.alpha * x)); });
  }
  if (name == "HardSwish")
    return Slow<T>([](T x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); });
  if (name == "HardSigmoid") {
    return Slow<T>([](T x, Parameters p) { return std::clamp(x * p.alpha + p.beta, 0.0, 1.0); });
  }
  if (name == "LeakyRelu")
    return Slow<T>([](T x, Parameters p) { return x < 0 ? x * p.alpha : x; });
  if (name == "Elu") {
    return Slow<T>([](T x, Parameters p) { return x < 0 ? p.alpha * std::expm1(x) : x; });
  }
  if (name == "Celu") {
    return Slow<T>([](T x, Parameters p) { return x < 0 ? p.alpha * std::expm1(x / p.alpha) : x; });
  }
  if (name == "Selu") {
    return Slow<T>(
        [](T x, Parameters p) { return p.beta * (x < 0 ? p.alpha * std::expm1(x) : x); });
  }
  return {};
}

ElementFunction ForDouble(std::string_view name) {
  using T = double;
  if (name == "Div") return ElementLoop<T, T>([](T a, T b) { return a / b; });
  if (name == "Reciprocal") return ElementLoop<T>([](T x) { return 1 / x; });
  if (name == "Sqrt") return Slow<T>([](T x) { return std::sqrt(x); });
  if (name == "Exp") return Slow<T>([](T x) { return std::exp(x); });
  if (name == "Log") return Slow<T>([](T x) { return std::log(x); });
  if (name == "Erf") return Slow<T>([](T x) { return std::erf(x); });
  if (name == "Sin") return Slow<T>([](T x) { return std::sin(x); });
  if (name == "Cos") return Slow<T>([](T x) { return std::cos(x); });
  if (name == "Tan") return Slow<T>([](T x) { return std::tan(x); });
  if (name == "Asin") return Slow<T>([](T x) { return std::asin(x); });
  if (name == "Acos") return Slow<T>([](T x) { return std::acos(x); });
  if (name == "Atan") return Slow<T>([](T x) { return std::atan(x); });
  if (name == "Floor") return ElementLoop<T>([](T x) { return std::floor(x); });
  if (name == "Ceil") return ElementLoop<T>([](T x) { return std::ceil(x); });
  if (name == "Round") return ElementLoop<T>([](T x) { return std::nearbyint(x); });
  for (const auto table : {ForRing<T>, ForOrdered<T>, ForColdFloat<T>}) {
    if (const ElementFunction function = table(name)) return function;
  }
  return ForDoubleActivation(name);
}

ElementFunction ForBool(std::string_view name) {
  using T = Byte;
  if (name == "Equal") return ElementLoop<T, T>([](T a, T b) -> T { return (a != 0) == (b != 0); });
  return {};
}

template <typename T>
ElementFunction Selecting() {
  return ElementLoop<Byte, T, T>([](Byte condition, T a, T b) { return condition != 0 ? a : b; });
}

ElementFunction ForWhere(size_t element_size) {
  return element_size == 1   ? Selecting<uint8_t>()
         : element_size == 2 ? Selecting<uint16_t>()
         : element_size == 4 ? Selecting<uint32_t>()
         : element_size == 8 ? Selecting<uint64_t>()
                             : ElementFunction();
}

}  // namespace

ElementFunction FindScalarFunction(std::string_view name, ElementType type) {
  if (name == "Where") return ForWhere(SizeOf(type));
  if (type == ElementType::kBool) return ForBool(name);
  ElementFunction function;
  VisitNativeType(type, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      function = ForInteger<T>(name);
    } else if constexpr (std::is_same_v<T, double>) {
      function = ForDouble(name);
    } else {
      function = ForColdFloat<T>(name);
    }
    if (!function) function = ForAnyNumber<T>(name);
  });
  return function;
}

}  // namespace nnmux
