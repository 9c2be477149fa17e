#include "tests/fuzz/models/sketch.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "tests/fuzz/models/made_up.h"

namespace nnmux::fuzz {
namespace {

std::vector<std::string> Split(std::string_view text, const char* separator) {
  return absl::StrSplit(ForAbseil(text), separator, absl::SkipWhitespace());
}

// From "f32", "f32[2,3]" or "f32[2]{1,2}".
Sketch::Value ParseValue(const std::string& text, bool constant) {
  using enum ElementType;
  static const auto* const kTypes = new std::map<std::string, ElementType>{
      {"f16", kFloat16}, {"f32", kFloat32}, {"f64", kFloat64}, {"i8", kInt8},
      {"i32", kInt32},   {"i64", kInt64},   {"u8", kUint8},    {"b", kBool},
      {"q8", kInt8},     {"qu8", kUint8},   {"q16", kInt16}};
  const size_t shape = std::min(text.find('['), text.size());
  const size_t numbers = std::min(text.find('{'), text.size());
  const std::vector<double> extents = ParseNumbers(text.substr(shape, numbers - shape));
  Sketch::Value value{.type = kTypes->at(text.substr(0, shape)),
                      .quantized = text.starts_with('q'),
                      .shape = Shape(extents.begin(), extents.end())};
  if (!constant) return value;
  const std::vector<double> given = ParseNumbers(text.substr(numbers));
  value.constant = Filled(value.type, value.shape, given.empty() ? TameNumbers(value.type) : given);
  return value;
}

int64_t Add(Sketch& sketch, Sketch::Value value) {
  sketch.values.push_back(std::move(value));
  return std::ssize(sketch.values) - 1;
}

int64_t AddOperand(Sketch& sketch, const std::string& word, ElementType index_type) {
  if (word == "_") return Sketch::kAbsent;
  if (word == "%") return sketch.nodes.back().outputs.back();
  if (word[0] == '%') return std::stoi(word.substr(1));
  if (word[0] == '#') return Add(sketch, ParseValue(word.substr(1), true));
  if (word[0] == '{') {
    const std::vector<double> list = ParseNumbers(word);
    const Shape shape = {std::ssize(list)};
    return Add(sketch,
               {.type = index_type, .shape = shape, .constant = Filled(index_type, shape, list)});
  }
  const bool variable = word[0] == '~';
  const int64_t index = Add(sketch, ParseValue(word.substr(variable ? 1 : 0), false));
  sketch.values.back().variable = variable;
  if (!variable) sketch.inputs.push_back(index);
  return index;
}

void AddNode(Sketch& sketch, const std::vector<std::string>& words, ElementType index_type) {
  Sketch::Node node{words.at(0)};
  const auto add_result = [&](const std::string& type) {
    Sketch::Value result;
    if (!type.empty()) {
      result = ParseValue(type, false);
    } else if (!node.inputs.empty() && node.inputs[0] != Sketch::kAbsent) {
      const Sketch::Value& first = sketch.values.at(node.inputs[0]);
      result = {.type = first.type, .quantized = first.quantized};
    }
    node.outputs.push_back(Add(sketch, std::move(result)));
  };
  for (const std::string& word : std::span(words).subspan(1)) {
    if (const size_t equals = word.find('='); equals != std::string::npos) {
      node.attributes.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    } else if (word[0] == '>') {
      add_result(word.substr(1));
    } else {
      node.inputs.push_back(AddOperand(sketch, word, index_type));
      std::erase(sketch.outputs, node.inputs.back());
    }
  }
  if (node.outputs.empty()) add_result("");
  sketch.outputs.insert(sketch.outputs.end(), node.outputs.begin(), node.outputs.end());
  sketch.nodes.push_back(std::move(node));
}

}  // namespace

std::vector<double> ParseNumbers(const std::string& list) {
  std::vector<double> numbers;
  if (list.empty()) return numbers;
  for (const std::string& number : Split(list.substr(1, list.size() - 2), ",")) {
    numbers.push_back(std::stod(number));
  }
  return numbers;
}

std::vector<Sketch> ParseSketches(std::string_view text, ElementType index_type) {
  std::vector<Sketch> sketches;
  for (const std::string& graph : Split(text, "||")) {
    Sketch& sketch = sketches.emplace_back();
    for (const std::string& node : Split(graph, "|")) AddNode(sketch, Split(node, " "), index_type);
  }
  return sketches;
}

}  // namespace nnmux::fuzz
