// For tests of a daemon with a models folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/status.h"
#include "tests/daemon/configured.h"

namespace nnmux::testing {

inline constexpr size_t kMiB = size_t{1} << 20;

// y = x + `amount`, of float32[n]. `input` is x's name.
std::string AddModel(float amount, const std::string& input = "x");
// y = x * w, of float32[rows,width] and [width,width], with every weight `weight`. The file is
// tiny: the weights are made when it is compiled.
std::string ExpandingModel(int64_t width, float weight = 1);

// The first output element for an input of zeros. For AddModel(), its amount.
float Answer(const Model& model, int64_t count = 1);

// A binding of a model with one float32 input and one output of the same shape. The input is all
// `value`.
struct Bound {
  Bound(const Client& client, const Model& model, const Dims& shape, float value = 0,
        const CallOptions& options = {});
  // Runs it, and gives the output's first element.
  float Run() const;

  api::Buffer input;
  api::Buffer output;
  api::Binding binding;
};

class FolderTest : public ConfiguredTest {
 protected:
  // `settings` go in the [models] table, after the folder.
  void Serve(const std::string& settings = "");

  std::filesystem::path Path(const std::string& name) const { return folder_ / ("models/" + name); }
  // In place.
  void Write(const std::string& name, std::string_view contents) const;
  // By a rename.
  void Replace(const std::string& name, std::string_view contents) const;

  // A field of 'nnmux model show', as text.
  std::string Shown(const std::string& name, const std::string& field) const;
  // Whether that comes to have `text` in it.
  ::testing::AssertionResult ComesToShow(const std::string& name, const std::string& field,
                                         const std::string& text) const;
  // Whether calls by that name, of which none may fail, come to answer `expected`.
  bool ComesToAnswer(const std::string& name, float expected) const;

  std::optional<Client> client_;
  std::optional<Client> admin_;
};

}  // namespace nnmux::testing
