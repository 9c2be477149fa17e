#include "graph/import/tflite_options.h"

#include <flatbuffers/flexbuffers.h>
#include <gtest/gtest.h>

#include <random>

namespace nnmux {
namespace {

absl::StatusOr<Attributes> Read(const std::vector<uint8_t>& bytes) {
  ImportBudget budget;
  return ReadCustomOptions(bytes, budget);
}

// FlatBuffers' own writer makes them. `wide` sets the width of the map's slots.
std::vector<uint8_t> EveryKind(int64_t wide) {
  flexbuffers::Builder out;
  out.Map([&] {
    out.Int("wide", wide);
    out.Int("negative", -3);
    out.UInt("unsigned", 200);
    out.Bool("flag", true);
    out.IndirectFloat("float", 0.25F);
    out.IndirectDouble("double", 0.1);
    out.IndirectInt("indirect", -70'000);
    out.String("text", "edge");
    out.Null("nothing");
    const int16_t numbers[] = {1, -2, 300};
    out.Vector("typed", numbers, 3);
    out.FixedTypedVector("fixed", numbers, 2);
    out.TypedVector("flags", [&] { out.Bool(true); });
    out.Vector("mixed", [&] {
      out.Int(1);
      out.Float(1.5F);
    });
    out.Vector("texts", [&] {
      out.String("a");
      out.String("bc");
    });
  });
  out.Finish();
  return out.GetBuffer();
}

TEST(CustomOptions, AreReadAtEveryWidth) {
  for (const int64_t wide : Ints{-1, -300, -70'000, INT64_MIN}) {
    const Attributes options = Read(EveryKind(wide)).value();
    EXPECT_EQ(options.Int("wide"), wide);
    EXPECT_EQ(options.Int("negative"), -3);
    EXPECT_EQ(options.Int("unsigned"), 200);
    EXPECT_EQ(options.Int("flag"), 1);
    EXPECT_EQ(options.Float("float"), 0.25F);
    EXPECT_EQ(options.Float("double"), 0.1F);
    EXPECT_EQ(options.Int("indirect"), -70'000);
    EXPECT_EQ(options.String("text"), "edge");
    EXPECT_FALSE(options.Has("nothing"));
    EXPECT_EQ(options.IntList("typed"), (Ints{1, -2, 300}));
    EXPECT_EQ(options.IntList("fixed"), (Ints{1, -2}));
    EXPECT_EQ(options.IntList("flags"), Ints{1});
    EXPECT_EQ(options.FloatList("mixed"), (std::vector{1.0F, 1.5F}));
    EXPECT_EQ(options.StringList("texts"), (std::vector<std::string>{"a", "bc"}));
  }
}

TEST(CustomOptions, RefuseWhatAttributesCannotHold) {
  flexbuffers::Builder out;
  out.Map([&] { out.Map("inner", [&] { out.Int("a", 1); }); });
  out.Finish();
  EXPECT_EQ(Read(out.GetBuffer()).status(),
            Unsupported("its options: 'inner' is not a number, text, or a list of one of those"));
  EXPECT_TRUE(absl::IsInvalidArgument(Read({1, 0, 0, 0, 2, 0, 0, 0}).status()));
  EXPECT_TRUE(Read({}).value().all().empty());
}

// The sanitizers watch for a read out of bounds.
TEST(CustomOptions, SurviveDamage) {
  std::mt19937 random(1);
  const std::vector<uint8_t> wholes[] = {EveryKind(1), EveryKind(INT64_MIN)};
  int refused = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    const std::vector<uint8_t>& whole = wholes[trial % 2];
    const auto cut = static_cast<ptrdiff_t>(trial % 5 == 0 ? random() % whole.size() : 0);
    std::vector<uint8_t> bytes(whole.begin() + cut, whole.end());
    for (int hit = 0; hit < 3; ++hit) bytes[random() % bytes.size()] = random();
    refused += Read(bytes).ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 2000);
}

}  // namespace
}  // namespace nnmux
