#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/tensor.h"

namespace nnmux {

class Graph;

// In the order of Attribute::Data's alternatives.
enum class AttributeKind { kInt, kFloat, kString, kInts, kFloats, kStrings, kTensor, kGraph };

struct Attribute {
  using Data = std::variant<int64_t, float, std::string, Ints, std::vector<float>,
                            std::vector<std::string>, Tensor, std::shared_ptr<const Graph>>;

  AttributeKind kind() const { return static_cast<AttributeKind>(data.index()); }

  std::string name;
  Data data;
};

// A node's attributes: Attributes{{"axis", 1}, {"perm", Ints{1, 0}}, {"mode", "edge"}}.
// Builder checks kinds against the operator, so the getters treat another kind as absent.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> attributes);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t fallback = 0) const;
  float Float(std::string_view name, float fallback = 0) const;
  std::string_view String(std::string_view name, std::string_view fallback = "") const;
  Ints IntList(std::string_view name, Ints fallback = {}) const;
  std::vector<float> FloatList(std::string_view name) const;
  std::vector<std::string> StringList(std::string_view name) const;
  const Tensor* FindTensor(std::string_view name) const;
  std::shared_ptr<const Graph> FindGraph(std::string_view name) const;

  void Set(std::string_view name, Attribute::Data data);
  void Erase(std::string_view name);

  const std::vector<Attribute>& all() const { return all_; }

 private:
  template <typename T>
  const T* Find(std::string_view name) const;

  std::vector<Attribute> all_;
};

}  // namespace nnmux
