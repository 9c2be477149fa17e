#include "tests/models/folder_fixture.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

constexpr ElementType kFloat = ElementType::kFloat32;

size_t CountOf(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

}  // namespace

std::string AddModel(float amount, const std::string& input) {
  return OnnxModel(OnnxInput(input, kFloat, "n") + OnnxInitializer("w", Tensor::Scalar(amount)) +
                   OnnxNode("Add", {input, "w"}, {"y"}) + OnnxOutput("y", kFloat));
}

std::string ExpandingModel(int64_t width, float weight) {
  return OnnxModel(OnnxInput("x", kFloat, Cat("rows,", width)) +
                   OnnxInitializer("one", Tensor::Scalar(weight)) +
                   OnnxInitializer("shape", Tensor::Vector<int64_t>({width, width})) +
                   OnnxNode("Expand", {"one", "shape"}, {"w"}) +
                   OnnxNode("MatMul", {"x", "w"}, {"y"}) + OnnxOutput("y", kFloat));
}

float Answer(const Model& model, int64_t count) {
  return model.InferInline({TensorView::Of(Floats(count), {count})})[0].ToVector<float>().at(0);
}

Bound::Bound(const Client& client, const Model& model, const Dims& shape, float value,
             const CallOptions& options)
    : input(client.CreateBuffer(CountOf(shape) * sizeof(float))),
      output(client.CreateBuffer(input.size())),
      binding(model.Bind({Region(input, shape)}, {Region(output)}, options)) {
  std::fill_n(input.data<float>(), CountOf(shape), value);
}

float Bound::Run() const {
  *output.data<float>() = -1;
  binding.Run();
  return *output.data<float>();
}

void FolderTest::Serve(const std::string& settings) {
  std::filesystem::create_directories(Path(""));
  Start("[models]\nfolder = 'models'\n" + settings);
  client_.emplace(socket());
  admin_.emplace(daemon_->admin_socket());
}

void FolderTest::Write(const std::string& name, std::string_view contents) const {
  folder_.Write("models/" + name, contents);
}

void FolderTest::Replace(const std::string& name, std::string_view contents) const {
  std::filesystem::create_directories(Path(name).parent_path());
  std::filesystem::rename(folder_.Write("incoming", contents), Path(name));
}

std::string FolderTest::Shown(const std::string& name, const std::string& field) const {
  const nlohmann::json value = nlohmann::json::parse(admin_->ManageModels("show", name)).at(field);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

::testing::AssertionResult FolderTest::ComesToShow(const std::string& name,
                                                   const std::string& field,
                                                   const std::string& text) const {
  if (Eventually([&] { return Shown(name, field).find(text) != std::string::npos; })) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << admin_->ManageModels("show", name);
}

bool FolderTest::ComesToAnswer(const std::string& name, float expected) const {
  return Eventually([&] { return Answer(client_->LoadNamed(name)) == expected; });
}

}  // namespace nnmux::testing
