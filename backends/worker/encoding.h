// Values as bytes, for the messages between the daemon and its workers. The two come from one
// build, so there are no tags or versions. A worker links no protobuf, which would take the place
// of the one that a vendor's library brings.
//
// It covers numbers, enums, strings, optionals, vectors, pairs, and any struct for which
// `Fields(T&)` returns a std::tie of its members.
#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/status.h"

namespace nnmux::worker {

// Not bool, for which most bytes are no value.
template <typename T>
concept Number = (std::is_arithmetic_v<T> || std::is_enum_v<T>)&&!std::is_same_v<T, bool>;

template <typename First, typename Second>
auto Fields(std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

class Encoder {
 public:
  void Put(const std::string& text) {
    Put(text.size());
    bytes += text;
  }
  template <typename T>
  void Put(const std::optional<T>& value) {
    Put<uint8_t>(value.has_value());
    if (value) Put(*value);
  }
  template <typename T>
  void Put(const std::vector<T>& values) {
    Put(values.size());
    for (const T& value : values) Put(value);
  }
  template <typename T>
  void Put(const T& value) {
    if constexpr (Number<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      std::apply([&](const auto&... field) { (Put(field), ...); }, Fields(const_cast<T&>(value)));
    }
  }

  std::string bytes;
};

// Safe on any bytes that do not change meanwhile: it allocates only for what it has read.
class Decoder {
 public:
  explicit Decoder(std::span<const std::byte> bytes) : left_(bytes) {}

  bool Get(std::string& text) {
    size_t size = 0;
    if (!Get(size) || size > left_.size()) return false;
    text.assign(reinterpret_cast<const char*>(left_.data()), size);
    left_ = left_.subspan(size);
    return true;
  }
  template <typename T>
  bool Get(std::optional<T>& value) {
    uint8_t present = 0;
    return Get(present) && (present == 0 || Get(value.emplace()));
  }
  template <typename T>
  bool Get(std::vector<T>& values) {
    size_t count = 0;
    if (!Get(count)) return false;
    while (values.size() < count) {
      if (!Get(values.emplace_back())) return false;
    }
    return true;
  }
  template <typename T>
  bool Get(T& value) {
    if constexpr (Number<T>) {
      if (left_.size() < sizeof value) return false;
      std::memcpy(&value, left_.data(), sizeof value);
      left_ = left_.subspan(sizeof value);
      return true;
    } else {
      return std::apply([&](auto&... field) { return (Get(field) && ...); }, Fields(value));
    }
  }

  bool at_end() const { return left_.empty(); }

 private:
  std::span<const std::byte> left_;
};

template <typename T>
std::string Encode(const T& value) {
  Encoder encoder;
  encoder.Put(value);
  return std::move(encoder.bytes);
}

template <typename T>
absl::StatusOr<T> Decode(std::span<const std::byte> bytes) {
  Decoder decoder(bytes);
  T value{};
  if (decoder.Get(value) && decoder.at_end()) return value;
  return Invalid("a payload of ", bytes.size(), " bytes does not have the expected form");
}

}  // namespace nnmux::worker
