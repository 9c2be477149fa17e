// Models with one mistake, and models cut short.
#include <set>

#include "tests/stress/model_attempt.h"
#include "tests/stress/models/mutants.h"
#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

// Room for the threads and caches of the first loads, and for no tensor that a mutant declares.
constexpr size_t kCapMebibytes = 32;

const std::vector<Mutant>& AllMutants() {
  static const std::vector<Mutant> kAll = [] {
    std::vector<Mutant> all = OnnxMutants();
    std::ranges::move(TfliteMutants(), std::back_inserter(all));
    return all;
  }();
  return kAll;
}

std::vector<std::string> SoundModels() {
  std::vector<std::string> models = SoundOnnxModels();
  models.push_back(SoundTfliteModel());
  return models;
}

void ExpectRefused(const Client& client, const Mutant& mutant) {
  EXPECT_TRUE(EndedWith(TryModel(client, mutant.bytes), mutant.family.code, mutant.mention))
      << mutant.family.name;
}

void ExpectRefused(const std::vector<const Mutant*>& mutants) {
  Site site;
  const MemoryCap cap(site, kCapMebibytes);
  const Client client(site.socket());
  std::set<std::string> families;
  for (const Mutant* mutant : mutants) {
    ExpectRefused(client, *mutant);
    families.insert(mutant->family.name);
  }
  std::printf("%zu models of %zu families\n", mutants.size(), families.size());
}

std::vector<const Mutant*> MutantsThatAre(bool boundless) {
  std::vector<const Mutant*> chosen;
  for (const Mutant& mutant : AllMutants()) {
    if (mutant.family.is_boundless == boundless) chosen.push_back(&mutant);
  }
  return chosen;
}

// Neither format records a file's length. So a cut between two of ONNX's outermost fields, or in a
// FlatBuffer's padding, leaves a whole file: it either lacks something and says what, or answers as
// before. Returns whether the cut was such a one.
bool ExpectCutNoticed(const Client& client, const std::string& whole, size_t size) {
  const Attempt attempt = TryModel(client, whole.substr(0, size));
  if (attempt.code == NNMUX_OK) {
    EXPECT_EQ(attempt.answers, TryModel(client, whole).answers) << size;
  } else if (attempt.code == NNMUX_UNSUPPORTED) {
    EXPECT_THAT(attempt.message, ::testing::ContainsRegex("cut short|local::Whole")) << size;
  } else {
    EXPECT_EQ(attempt.code, NNMUX_INVALID_ARGUMENT) << size;
    // Eight bytes tell that a file is TFLite.
    EXPECT_THAT(attempt.message, HasSubstr(size >= 8 ? "cut short" : "model")) << size;
    return false;
  }
  return true;
}

TEST(MalformedModels, ComeFromModelsThatRun) {
  Site site;
  const Client client(site.socket());
  std::set<std::string> answers;
  for (const std::string& model : SoundModels()) {
    const Attempt attempt = TryModel(client, model);
    EXPECT_EQ(attempt.message, "");
    answers.insert(attempt.answers);
  }
  EXPECT_EQ(answers.size(), 2);  // ONNX's and TFLite's.
}

TEST(MalformedModels, AreRefusedByName) {
  std::vector<const Mutant*> mutants = MutantsThatAre(/*boundless=*/false);
  ASSERT_GE(mutants.size(), 2000);
  Dice dice = SeededDice();
  std::ranges::shuffle(mutants, dice.engine);
  mutants.resize(Count(2000, std::ssize(mutants)));
  ExpectRefused(mutants);
}

TEST(MalformedModels, WithCyclesOverflowsZeroStridesOrHugeExtentsAllocateNothing) {
  ExpectRefused(MutantsThatAre(/*boundless=*/true));
}

TEST(MalformedModels, CutAtEveryByteAreRefusedOrWhole) {
  std::vector<std::string> models = {ReluModel(), SubtractModel(), SoundTfliteModel()};
  if (IsLongRun()) std::ranges::move(SoundOnnxModels(), std::back_inserter(models));
  Site site;
  const MemoryCap cap(site, kCapMebibytes);
  const Client client(site.socket());
  for (const std::string& model : models) {
    int whole = 0;
    for (size_t size = 0; size < model.size(); ++size)
      whole += ExpectCutNoticed(client, model, size);
    std::printf("%zu cuts, of which %d leave a whole file\n", model.size(), whole);
    EXPECT_LT(whole, 8);
  }
}

const SoakFault kMalformed("malformed models", [](Site& site, Dice& dice) {
  const Client client(site.socket());
  for (int count = 0; count < 50; ++count) {
    ExpectRefused(client, AllMutants()[dice.Between(0, std::ssize(AllMutants()) - 1)]);
  }
});

const SoakFault kCut("cut models", [](Site& site, Dice& dice) {
  static const std::vector<std::string> kModels = SoundModels();
  const Client client(site.socket());
  for (int count = 0; count < 50; ++count) {
    const std::string& model = kModels[dice.Between(0, std::ssize(kModels) - 1)];
    ExpectCutNoticed(client, model, dice.Between(0, std::ssize(model) - 1));
  }
});

}  // namespace
}  // namespace nnmux::testing
