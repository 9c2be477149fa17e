// FlatBuffers 2.0's verifier lets through unterminated keys and maps with fewer keys than values,
// so this reads the format itself and checks each access.
#include "graph/import/tflite_options.h"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace nnmux {
namespace {

using enum flexbuffers::Type;

// As for an ONNX node.
constexpr uint64_t kMostOptions = 256;

// A value's place. A scalar lies there, and anything else that many bytes before it.
struct Slot {
  uint64_t at = 0;
  uint64_t width = 0;
  int type = FBT_NULL;
  uint64_t target_width = 0;  // Of the numbers in what it points to.
};

Slot Packed(uint64_t at, uint64_t width, uint64_t packed_type) {
  return {at, width, static_cast<int>(packed_type >> 2), uint64_t{1} << (packed_type & 3)};
}

// The first error sticks, and later reads give zeros. Places may have wrapped around.
class OptionReader {
 public:
  OptionReader(std::span<const uint8_t> bytes, ImportBudget& budget)
      : bytes_(bytes), budget_(budget) {}

  absl::StatusOr<Attributes> Read() {
    const uint64_t root_width = Unsigned(bytes_.size() - 1, 1);
    const Slot root =
        Packed(bytes_.size() - 2 - root_width, root_width, Unsigned(bytes_.size() - 2, 1));
    if (root.type != FBT_MAP) Corrupt();
    const uint64_t width = root.target_width;
    const uint64_t values = Target(root);
    const uint64_t count = Unsigned(values - width, width);
    const uint64_t key_width = Unsigned(values - 2 * width, width);
    const uint64_t keys = Target({values - 3 * width, width});
    if (Unsigned(keys - key_width, key_width) != count) Corrupt();
    if (count > kMostOptions) Fail(OverLimit("there are ", count, ", more than ", kMostOptions));

    Attributes options;
    for (uint64_t index = 0; index < count && status_.ok(); ++index) {
      name_ = Text({keys + index * key_width, key_width, FBT_KEY});
      const Slot value = Item(values, width, count, index);
      if (options.Has(name_)) Fail(Invalid(Quoted(name_), " is given twice"));
      if (value.type != FBT_NULL) options.Set(name_, IsList(value.type) ? List(value) : One(value));
    }
    NNMUX_RETURN_IF_ERROR(status_);
    return options;
  }

 private:
  static bool IsList(int type) {
    return (type >= FBT_VECTOR && type <= FBT_VECTOR_FLOAT4) || type == FBT_VECTOR_BOOL;
  }

  void Fail(const absl::Status& status) { status_.Update(status); }
  void Corrupt() { Fail(Invalid("they are cut short or corrupt, expected a FlexBuffers map")); }
  void Refuse() {
    Fail(Unsupported(Quoted(name_), " is not a number, text, or a list of one of those"));
  }

  std::span<const uint8_t> Range(uint64_t at, uint64_t size) {
    if (at > bytes_.size() || size > bytes_.size() - at) Corrupt();
    return status_.ok() ? bytes_.subspan(at, size) : std::span<const uint8_t>();
  }

  uint64_t Unsigned(uint64_t at, uint64_t width) {
    if (width > 8 || !std::has_single_bit(width)) Corrupt();
    uint64_t value = 0;
    int shift = 0;
    for (const uint64_t byte : Range(at, width)) value |= byte << (8 * shift++);
    return value;
  }

  uint64_t Target(const Slot& slot) {
    const uint64_t offset = Unsigned(slot.at, slot.width);
    if (offset > slot.at) Corrupt();
    return slot.at - offset;
  }

  // Of an untyped vector or a map, whose types follow their items.
  Slot Item(uint64_t first, uint64_t width, uint64_t count, uint64_t index) {
    return Packed(first + index * width, width, Unsigned(first + count * width + index, 1));
  }

  std::string Text(const Slot& slot) {
    const uint64_t at = Target(slot);
    std::span<const uint8_t> text;
    if (slot.type == FBT_KEY) {
      const std::span<const uint8_t> rest = Range(at, bytes_.size() - at);
      text = {rest.begin(), std::ranges::find(rest, 0)};
      if (text.size() == rest.size()) Corrupt();
    } else {
      text = Range(at, Unsigned(at - slot.target_width, slot.target_width));
    }
    // Any number of values may share one text.
    Fail(budget_.Charge(sizeof(Attribute) + text.size()));
    return {text.begin(), text.end()};
  }

  Attribute::Data One(Slot slot) {
    if (slot.type == FBT_KEY || slot.type == FBT_STRING || slot.type == FBT_BLOB) return Text(slot);
    if (slot.type >= FBT_INDIRECT_INT && slot.type <= FBT_INDIRECT_FLOAT)
      slot = {Target(slot), slot.target_width, slot.type - FBT_INDIRECT_INT + FBT_INT};
    const uint64_t bits = Unsigned(slot.at, slot.width);
    if (!status_.ok()) return {};
    if (slot.type == FBT_INT) {
      const uint64_t spare = 64 - 8 * slot.width;
      return static_cast<int64_t>(bits << spare) >> spare;
    }
    if ((slot.type == FBT_UINT || slot.type == FBT_BOOL) && std::in_range<int64_t>(bits))
      return static_cast<int64_t>(bits);
    if (slot.type == FBT_FLOAT && slot.width == sizeof(float))
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (slot.type == FBT_FLOAT && slot.width == sizeof(double))
      return static_cast<float>(std::bit_cast<double>(bits));
    Refuse();
    return {};
  }

  Attribute::Data List(const Slot& slot) {
    const uint64_t first = Target(slot);
    const uint64_t width = slot.target_width;
    // Those of fixed length come in threes: integers, unsigned integers and floats.
    const int fixed = slot.type - FBT_VECTOR_INT2;
    const bool is_fixed = fixed >= 0 && slot.type <= FBT_VECTOR_FLOAT4;
    const uint64_t count = is_fixed ? fixed / 3 + 2 : Unsigned(first - width, width);
    int type = is_fixed ? FBT_INT + fixed % 3 : slot.type - FBT_VECTOR_INT + FBT_INT;
    if (type == FBT_STRING) type = FBT_KEY;  // Such a vector does not say how wide their sizes are.
    Range(first, count);
    if (status_.ok()) Fail(budget_.Charge(count * (sizeof(int64_t) + sizeof(float))));

    Ints integers;
    std::vector<float> numbers;
    std::vector<std::string> texts;
    for (uint64_t index = 0; index < count && status_.ok(); ++index) {
      Attribute::Data item =
          One(slot.type == FBT_VECTOR ? Item(first, width, count, index)
                                      : Slot{first + index * width, width, type});
      if (const auto* integer = std::get_if<int64_t>(&item)) {
        integers.push_back(*integer);
        numbers.push_back(static_cast<float>(*integer));
      } else if (const auto* number = std::get_if<float>(&item)) {
        numbers.push_back(*number);
      } else {
        texts.push_back(std::get<std::string>(std::move(item)));
      }
    }
    if (!texts.empty() && !numbers.empty()) Refuse();
    if (!texts.empty()) return texts;
    if (integers.size() == numbers.size() && type != FBT_FLOAT) return integers;
    return numbers;
  }

  const std::span<const uint8_t> bytes_;
  ImportBudget& budget_;
  std::string name_;  // Of the option being read.
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Attributes> ReadCustomOptions(std::span<const uint8_t> bytes, ImportBudget& budget) {
  if (bytes.empty()) return Attributes();
  absl::StatusOr<Attributes> options = OptionReader(bytes, budget).Read();
  if (!options.ok()) return WithContext(options.status(), "its options");
  return options;
}

}  // namespace nnmux
