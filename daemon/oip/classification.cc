#include "daemon/oip/classification.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/labels.h"
#include "daemon/oip/elements.h"
#include "proto/protocol.h"

namespace nnmux::oip {
namespace {

// Each element of a BYTES tensor follows its length.
using Length = uint32_t;

struct Candidate {
  long double score;  // It holds any 64-bit integer.
  size_t index;
};

bool IsBetter(const Candidate& a, const Candidate& b) {
  if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
  return a.score > b.score || (!(a.score < b.score) && a.index < b.index);
}

// `best` is a heap with the worst in front, until it is sorted.
void FindBest(ElementType type, std::string_view row, size_t count, std::vector<Candidate>& best) {
  best.clear();
  const size_t length = row.size() / SizeOf(type);
  for (Candidate next = {0, 0}; next.index < length; ++next.index) {
    VisitElement(type, row, next.index, [&](auto value) { next.score = value; });
    if (best.size() == count) {
      if (!IsBetter(next, best.front())) continue;
      std::pop_heap(best.begin(), best.end(), IsBetter);
      best.pop_back();
    }
    best.push_back(next);
    std::push_heap(best.begin(), best.end(), IsBetter);
  }
  std::sort_heap(best.begin(), best.end(), IsBetter);
}

// As in Triton, a file may name only the first classes.
absl::StatusOr<std::vector<std::string_view>> NameClasses(std::span<const std::string> lines,
                                                          size_t class_count) {
  absl::StatusOr<std::vector<std::string_view>> labels = FitLabels(lines, class_count);
  if (labels.ok()) return labels;
  if (lines.size() < class_count) return std::vector<std::string_view>(lines.begin(), lines.end());
  return absl::FailedPreconditionError(
      Cat("the model's labels file does not fit: ", labels.status().message()));
}

}  // namespace

absl::Status Classify(const Scores& scores, size_t count, std::span<const std::string> lines,
                      Charge& charge, std::string& strings) {
  if (count == 0) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, count * sizeof(Candidate)));
  std::vector<Candidate> best;
  best.reserve(count);
  const size_t row_bytes = scores.data.size() / scores.rows;
  NNMUX_ASSIGN_OR_RETURN(const std::vector<std::string_view> labels,
                         NameClasses(lines, row_bytes / SizeOf(scores.type)));
  for (size_t start = 0; start < scores.data.size(); start += row_bytes) {
    const std::string_view row = scores.data.substr(start, row_bytes);
    FindBest(scores.type, row, count, best);
    for (const Candidate& each : best) {
      std::string text;
      VisitElement(scores.type, row, each.index, [&](auto value) { text = std::to_string(value); });
      text += Cat(":", each.index);
      if (each.index < labels.size() && !labels[each.index].empty()) {
        text += Cat(":", labels[each.index]);
      }
      if (strings.size() + text.size() > size_t{kMaxMessageBytes}) {
        return OverLimit("its classes take more than ", kMaxMessageBytes, " bytes");
      }
      const auto length = static_cast<Length>(text.size());
      NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, sizeof length + length));
      strings.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
    }
  }
  return absl::OkStatus();
}

std::string_view TakeString(std::string_view& strings) {
  const std::string_view text = strings.substr(sizeof(Length), ElementAt<Length>(strings, 0));
  strings.remove_prefix(sizeof(Length) + text.size());
  return text;
}

}  // namespace nnmux::oip
