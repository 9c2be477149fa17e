// A FlatBuffer's numbers have fixed widths, so they are changed where they lie.
#include <cstring>
#include <map>

#include "graph/import/tflite_generated.h"
#include "tests/fuzz/models/formats.h"
#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/models/tflite_writer.h"

namespace nnmux::fuzz {
namespace {

struct Place {
  const uint8_t* at = nullptr;
  ElementType type = ElementType::kInt32;
};

// By the name of their field.
using Places = std::map<std::string, std::vector<Place>>;

ElementType TypeOf(reflection::BaseType type) {
  if (type == reflection::Float) return ElementType::kFloat32;
  const size_t size = flatbuffers::GetTypeSize(type);
  return size == 8 ? ElementType::kInt64 : size == 4 ? ElementType::kInt32 : ElementType::kInt8;
}

void Collect(const reflection::Object& object, const flatbuffers::Table& table, Places& places);

void CollectVector(const reflection::Field& field, const flatbuffers::VectorOfAny& vector,
                   Places& places) {
  const reflection::Type& type = *field.type();
  if (type.element() == reflection::Obj) {
    for (size_t index = 0; index < vector.size(); ++index) {
      Collect(*TfliteSchema().objects()->Get(type.index()),
              *flatbuffers::GetAnyVectorElemPointer<const flatbuffers::Table>(&vector, index),
              places);
    }
    return;
  }
  places["length"].push_back({reinterpret_cast<const uint8_t*>(&vector)});
  const size_t bytes = vector.size() * flatbuffers::GetTypeSize(type.element());
  const auto add = [&](const std::string& name, ElementType as) {
    constexpr size_t kMostBytes = 64;
    for (size_t at = 0; at + SizeOf(as) <= std::min(bytes, kMostBytes); at += SizeOf(as)) {
      places[name].push_back({vector.Data() + at, as});
    }
  };
  if (type.element() != reflection::UByte) return add(field.name()->str(), TypeOf(type.element()));
  add("int32 data", ElementType::kInt32);
  add("int64 data", ElementType::kInt64);
}

// `table` has passed the verifier.
void Collect(const reflection::Object& object, const flatbuffers::Table& table, Places& places) {
  for (const reflection::Field* field : *object.fields()) {
    if (field->deprecated() || !table.CheckField(field->offset())) continue;
    const reflection::BaseType type = field->type()->base_type();
    if (type == reflection::Vector) {
      CollectVector(*field, *flatbuffers::GetFieldAnyV(table, *field), places);
    } else if (type == reflection::Obj) {
      Collect(*TfliteSchema().objects()->Get(field->type()->index()),
              *flatbuffers::GetFieldT(table, *field), places);
    } else if (type == reflection::Union) {
      const auto kind = table.GetField<uint8_t>(tflite::Operator::VT_OPTIONS_TYPE, 0);
      const auto* known =
          TfliteSchema().enums()->Get(field->type()->index())->values()->LookupByKey(kind);
      if (kind == 0 || known == nullptr) continue;
      Collect(*TfliteSchema().objects()->Get(known->union_type()->index()),
              *flatbuffers::GetFieldT(table, *field), places);
    } else if (flatbuffers::IsScalar(type) && field->name()->str() != "version") {
      places[field->name()->str()].push_back({table.GetAddressOf(field->offset()), TypeOf(type)});
    }
  }
}

double NumberAt(const Place& place) { return Tensor::Copy(place.type, {}, place.at).DoubleAt(0); }

// Most values of these fields name nothing, and end the import at once.
double OtherValue(const std::string& field, double old, testing::Dice& dice) {
  const int64_t last = field == "code"   ? static_cast<int64_t>(tflite::Builtin::MAX)
                       : field == "type" ? static_cast<int64_t>(tflite::Type::MAX)
                       : field == "length" || field == "inputs" || field == "outputs" ? 5
                                                                                      : 0;
  if (last == 0 || dice.OneIn(10)) return OtherNumber(old, dice);
  return static_cast<double>(dice.Between(field == "inputs" ? -1 : 0, last));
}

}  // namespace

std::string MutateTflite(std::string_view bytes, testing::Dice& dice) {
  std::string changed(bytes);
  const auto* const start = reinterpret_cast<const uint8_t*>(changed.data());
  flatbuffers::Verifier verifier(start, changed.size());
  if (changed.size() < 2 * sizeof(int32_t) || !tflite::VerifyModelBuffer(verifier)) return "";
  Places places;
  Collect(*TfliteSchema().root_table(), *flatbuffers::GetAnyRoot(start), places);
  if (places.empty()) return "";
  do {
    const std::string favourite = dice.Pick({"shape", "shape", "int32 data", "int64 data", "code"});
    const auto& [field, all] =
        places.contains(favourite) && dice.OneIn(2) ? *places.find(favourite) : OneOf(places, dice);
    const Place& chosen = OneOf(all, dice);
    const double old = NumberAt(chosen);
    const Tensor other = Tensor::Scalar(chosen.type, OtherValue(field, old, dice));
    // Changing all alike keeps the model valid more often.
    const bool all_alike = dice.OneIn(2);
    for (const Place& place : all) {
      if (&place == &chosen || (all_alike && place.type == chosen.type && NumberAt(place) == old)) {
        std::memcpy(&changed[place.at - start], other.data(), other.byte_size());
      }
    }
  } while (dice.OneIn(3));
  return changed;
}

}  // namespace nnmux::fuzz
