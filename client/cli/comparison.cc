#include "client/cli/comparison.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace nnmux::cli {

Comparison CompareTensors(const std::string& name, const Array& actual, const Array& expected,
                          double magnitude) {
  Comparison comparison{name, TypeAndShape(expected)};
  const auto differ = [&](std::string how) {
    return Comparison{name, comparison.form, HUGE_VAL, std::move(how)};
  };
  if (actual.type != expected.type || actual.shape != expected.shape) {
    return differ(Cat("it is ", TypeAndShape(actual)));
  }
  if (actual.bytes == expected.bytes) return comparison;
  if (!expected.IsNumeric()) return differ("the bytes differ");
  int64_t worst = 0;
  for (int64_t index = 0; index < expected.size(); ++index) {
    const double a = actual.Get(index);
    const double b = expected.Get(index);
    if (std::isfinite(b)) magnitude = std::max(magnitude, std::abs(b));
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double difference = std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
    if (difference <= comparison.error) continue;
    comparison.error = difference;
    worst = index;
  }
  comparison.error /= magnitude;
  comparison.worst = absl::StrFormat("element %d is %.9g, not %.9g", worst, actual.Get(worst),
                                     expected.Get(worst));
  return comparison;
}

}  // namespace nnmux::cli
