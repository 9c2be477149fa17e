#include "backends/ops/rknn/node_attributes.h"

#include "backends/rknn/types.h"

namespace nnmux::ops {

RknnAttributes::RknnAttributes(const std::string& node_name, const Attributes& attributes,
                               bool quotes_strings) {
  for (const auto& [name, data] : attributes.all()) {
    if (const auto* integer = std::get_if<int64_t>(&data)) {
      Add(name, ElementType::kInt64, 1, integer);
    } else if (const auto* real = std::get_if<float>(&data)) {
      Add(name, ElementType::kFloat32, 1, real);
    } else if (const auto* integers = std::get_if<Ints>(&data)) {
      Add(name, ElementType::kInt64, integers->size(), integers->data());
    } else if (const auto* reals = std::get_if<std::vector<float>>(&data)) {
      Add(name, ElementType::kFloat32, reals->size(), reals->data());
    } else if (const auto* tensor = std::get_if<Tensor>(&data)) {
      Add(name, tensor->type(), tensor->count(), tensor->data());
    } else if (const auto* text = std::get_if<std::string>(&data)) {
      const std::string given = quotes_strings ? Cat("\"", *text, "\"") : *text;
      Add(name, ElementType::kUint8, given.size(), given.data());
    }
  }
  Add("name", ElementType::kUint8, node_name.size(), node_name.data());
}

void RknnAttributes::Add(const std::string& name, ElementType type, size_t count,
                         const void* data) {
  const std::optional<rknn::abi::Type> given = rknn::ToAbi(type);
  if (!given) return;
  // With a zero after it, as strings are read as C's.
  std::vector<std::byte> bytes(count * SizeOf(type) + 1);
  std::copy_n(static_cast<const std::byte*>(data), bytes.size() - 1, bytes.begin());
  entries_.emplace(name, Entry{*given, static_cast<uint32_t>(count), std::move(bytes)});
}

void RknnAttributes::Get(const char* name, rknn::abi::OpAttribute& found) {
  rknn::abi::OpAttribute answer{};
  rknn::SetText(answer.name, name);
  if (const auto entry = entries_.find(name); entry != entries_.end()) {
    answer.type = entry->second.type;
    answer.count = entry->second.count;
    answer.data = entry->second.bytes.data();
  }
  found = answer;
}

}  // namespace nnmux::ops
