#include "tests/fuzz/models/tflite_writer.h"

#include <fstream>
#include <memory>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "flatbuffers/idl.h"
#include "tests/fuzz/models/sketch.h"

namespace nnmux::fuzz {
namespace {

using Texts = std::vector<std::string>;

std::unique_ptr<flatbuffers::Parser> SchemaParser() {
  std::string schema;
  std::getline(std::ifstream(NNMUX_TFLITE_SCHEMA), schema, '\0');
  auto parser = std::make_unique<flatbuffers::Parser>();
  // A field that is left out of the file could not be changed in place.
  parser->builder_.ForceDefaults(true);
  if (schema.empty() || !parser->Parse(schema.c_str())) {
    throw std::runtime_error("cannot read " NNMUX_TFLITE_SCHEMA);
  }
  return parser;
}

template <typename List>
std::string ListOf(const List& list) {
  return Cat("[", absl::StrJoin(list, ","), "]");
}

// Quantised weights of four axes have a scale for each output channel.
std::string QuantizationOf(const Sketch::Value& value) {
  const bool per_channel =
      value.constant && value.type == ElementType::kInt8 && value.shape.size() == 4;
  const size_t axis = per_channel && value.shape[0] == 1 ? 3 : 0;
  const size_t count = per_channel ? value.shape[axis] : 1;
  return Cat("{scale:", ListOf(Texts(count, "0.125")),
             ",zero_point:", ListOf(Ints(count, value.constant ? 0 : 3)),
             ",quantized_dimension:", axis, "}");
}

std::string TensorOf(const Sketch::Value& value, Texts& buffers) {
  if (value.constant) {
    const std::span bytes(value.constant->data<uint8_t>(), value.constant->byte_size());
    buffers.push_back(Cat("{data:", ListOf(Ints(bytes.begin(), bytes.end())), "}"));
  }
  return Cat(
      "{shape:", ListOf(value.shape), ",type:", absl::AsciiStrToUpper(ForAbseil(Name(value.type))),
      ",buffer:", value.constant ? buffers.size() - 1 : 0, ",is_variable:", value.variable ? 1 : 0,
      value.quantized ? Cat(",quantization:", QuantizationOf(value)) : "", "}");
}

bool HasResults(const Sketch::Node& node) {
  return node.op != "CALL_ONCE" && node.op != "ASSIGN_VARIABLE";
}

std::string OperatorOf(const Sketch::Node& node, Texts& codes) {
  std::string table;
  Texts fields;
  for (const auto& [name, value] : node.attributes) {
    if (name == "options") {
      table = value;
    } else {
      fields.push_back(Cat(name, ":", value));
    }
  }
  codes.push_back(Cat("{code:", node.op, "}"));
  return Cat("{opcode_index:", codes.size() - 1, ",inputs:", ListOf(node.inputs),
             ",outputs:", ListOf(HasResults(node) ? node.outputs : Ints()),
             table.empty() ? ""
                           : Cat(",options_type:", table, "Options,options:{",
                                 absl::StrJoin(fields, ","), "}"),
             "}");
}

std::string SubgraphOf(Sketch sketch, Texts& codes, Texts& buffers) {
  Texts tensors;
  Texts operators;
  for (const Sketch::Value& value : sketch.values) tensors.push_back(TensorOf(value, buffers));
  for (const Sketch::Node& node : sketch.nodes) {
    operators.push_back(OperatorOf(node, codes));
    if (!HasResults(node)) std::erase(sketch.outputs, node.outputs[0]);
  }
  return Cat("{tensors:", ListOf(tensors), ",inputs:", ListOf(sketch.inputs),
             ",outputs:", ListOf(sketch.outputs), ",operators:", ListOf(operators), "}");
}

}  // namespace

std::string TfliteFromSketch(std::string_view text) {
  Texts subgraphs;
  Texts codes;
  Texts buffers = {"{}"};
  for (Sketch& sketch : ParseSketches(text, ElementType::kInt32)) {
    subgraphs.push_back(SubgraphOf(std::move(sketch), codes, buffers));
  }
  const std::string json = Cat("{version:3,operator_codes:", ListOf(codes),
                               ",subgraphs:", ListOf(subgraphs), ",buffers:", ListOf(buffers), "}");
  static flatbuffers::Parser* const kParser = SchemaParser().release();
  if (!kParser->Parse(json.c_str()))
    throw std::invalid_argument(Cat(kParser->error_, " in ", text));
  return {reinterpret_cast<const char*>(kParser->builder_.GetBufferPointer()),
          kParser->builder_.GetSize()};
}

const reflection::Schema& TfliteSchema() {
  static const flatbuffers::Parser* const kParser = [] {
    flatbuffers::Parser* parser = SchemaParser().release();
    parser->Serialize();
    return parser;
  }();
  return *reflection::GetSchema(kParser->builder_.GetBufferPointer());
}

}  // namespace nnmux::fuzz
