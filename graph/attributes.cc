#include "graph/attributes.h"

#include <algorithm>

namespace nnmux {

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Attribute> attributes) : all_(attributes) {}
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

template <typename T>
const T* Attributes::Find(std::string_view name) const {
  for (const Attribute& attribute : all_) {
    if (attribute.name == name) return std::get_if<T>(&attribute.data);
  }
  return nullptr;
}

bool Attributes::Has(std::string_view name) const {
  return std::any_of(all_.begin(), all_.end(), [&](const Attribute& a) { return a.name == name; });
}

int64_t Attributes::Int(std::string_view name, int64_t fallback) const {
  const auto* found = Find<int64_t>(name);
  return found != nullptr ? *found : fallback;
}

float Attributes::Float(std::string_view name, float fallback) const {
  const auto* found = Find<float>(name);
  return found != nullptr ? *found : fallback;
}

std::string_view Attributes::String(std::string_view name, std::string_view fallback) const {
  const auto* found = Find<std::string>(name);
  return found != nullptr ? *found : fallback;
}

Ints Attributes::IntList(std::string_view name, Ints fallback) const {
  if (const auto* found = Find<Ints>(name)) return *found;
  return fallback;
}

std::vector<float> Attributes::FloatList(std::string_view name) const {
  const auto* found = Find<std::vector<float>>(name);
  return found != nullptr ? *found : std::vector<float>();
}

std::vector<std::string> Attributes::StringList(std::string_view name) const {
  const auto* found = Find<std::vector<std::string>>(name);
  return found != nullptr ? *found : std::vector<std::string>();
}

const Tensor* Attributes::FindTensor(std::string_view name) const { return Find<Tensor>(name); }

std::shared_ptr<const Graph> Attributes::FindGraph(std::string_view name) const {
  const auto* found = Find<std::shared_ptr<const Graph>>(name);
  return found != nullptr ? *found : nullptr;
}

void Attributes::Set(std::string_view name, Attribute::Data data) {
  Attribute attribute{std::string(name), std::move(data)};
  Erase(attribute.name);
  all_.push_back(std::move(attribute));
}

void Attributes::Erase(std::string_view name) {
  std::erase_if(all_, [&](const Attribute& attribute) { return attribute.name == name; });
}

}  // namespace nnmux
