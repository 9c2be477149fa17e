// The small languages of settings: shape rules, sizes, durations, cores, labels.
#include <sched.h>

#include "absl/strings/str_join.h"
#include "base/labels.h"
#include "daemon/config/units.h"
#include "graph/shape_rule.h"
#include "tests/fuzz/promises.h"
#include "tests/fuzz/target.h"

namespace nnmux::fuzz {
namespace {

bool TryShapeRule(std::string_view text) {
  const absl::StatusOr<ShapeRule> rule = ShapeRule::Parse(text);
  if (!RequireClear(rule.status())) return false;
  const Shape inputs[] = {{2, 3, 8, 8}, {}, {0, 5}, Shape(kMaxRank, 1)};
  const Attributes attributes{{"k", 5},          {"least", INT64_MIN},
                              {"scale", 2.0F},   {"half", 0.5F},
                              {"mode", "edge"},  {"pads", Ints{1, 1, 2, -2}},
                              {"all", Ints(64)}, {"scales", std::vector<float>{1, 1, 2, 2}}};
  bool all_given = true;
  for (size_t output = 0; output < 4; ++output) {
    if (!rule->HasShapeOf(output)) continue;
    const absl::StatusOr<Shape> shape = rule->ShapeOf(output, inputs, attributes);
    all_given &= RequireClear(shape.status());
    if (!shape.ok()) continue;
    Require(CheckShape(ElementType::kUint8, *shape).ok(), "a rule gives a checked shape");
    Require(ShapeRule::Parse(ToString(*shape)).value().ShapeOf(0, {}, {}) == shape,
            "a shape is a rule for itself");
  }
  return all_given;
}

bool TrySize(std::string_view text) {
  const std::optional<uint64_t> size = ParseSize(text);
  if (!size) return false;
  Require(*size < uint64_t{1} << 62, "a size is far from overflowing");
  if (*size < uint64_t{1} << 53) Require(ParseSize(Cat(*size)) == size, "a size reads back");
  return true;
}

bool TryDuration(std::string_view text) {
  const std::optional<std::chrono::milliseconds> time = ParseDuration(text);
  if (!time) return false;
  Require(time->count() >= 0 && *time <= std::chrono::days(3650), "a duration is in range");
  Require(ParseDuration(Cat(time->count(), "ms")) == time, "a duration reads back");
  return true;
}

bool TryCores(std::string_view text) {
  const std::optional<std::vector<int>> cores = ParseCores(text);
  if (!cores) return false;
  Require(!cores->empty() && cores->front() >= 0 && cores->back() < CPU_SETSIZE,
          "cores fit in a cpu_set_t");
  Require(ParseCores(absl::StrJoin(*cores, ",")) == cores, "cores read back");
  return true;
}

bool TryLabels(std::string_view text) {
  constexpr size_t kClasses = 3;
  const absl::StatusOr<std::vector<std::string>> lines = ParseLabels(text);
  if (!RequireClear(lines.status())) return false;
  const absl::StatusOr<std::vector<std::string_view>> labels = FitLabels(*lines, kClasses);
  if (!RequireClear(labels.status())) return false;
  Require(labels->size() == kClasses, "each class has a label");
  for (const std::string_view label : *labels) {
    Require(label.find_first_of("\r\n") == std::string::npos, "a label is one line");
  }
  return true;
}

}  // namespace

// The first letter names the language.
std::vector<std::string> Seeds() {
  return {"rinput0",
          "r[input0[:2], input0[2] * scale, input0[-1] + pads[0] - pads[3]]",
          "r[input0[:-1], k]; int64 [input0[:-1], k]; bool",
          "rceil_div(input0 * scales, stride or 2) % 7; [min(k, 3), max(input2[1:], -(1 / 2)),]",
          "r[all[:1], least / least, input1, input3[15]]",
          "s512 MiB",
          "s1.5GB",
          "s4096",
          "d1h 30m",
          "d2.5 minutes",
          "c0-3,6",
          "lcat\ndog\nbird\n",
          "l\ufeffbackground\r\ncat\r\n\r\ndog\r\nbird"};
}

bool Try(std::string_view input) {
  if (input.starts_with('s')) return TrySize(input.substr(1));
  if (input.starts_with('d')) return TryDuration(input.substr(1));
  if (input.starts_with('c')) return TryCores(input.substr(1));
  if (input.starts_with('l')) return TryLabels(input.substr(1));
  return input.starts_with('r') && TryShapeRule(input.substr(1));
}

}  // namespace nnmux::fuzz
