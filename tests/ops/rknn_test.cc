// The host of RKNN custom operators, with tests/ops/rknn/probe.cc.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "tests/daemon/process.h"
#include "tests/opencl/simulated_driver.h"
#include "tests/ops/fixture.h"

namespace nnmux::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

constexpr char kProbe[] = NNMUX_TEST_PLUGINS "/librknn_probe.so";

template <typename T>
T* SymbolOf(const char* library, const char* name) {
  return reinterpret_cast<T*>(dlsym(dlopen(library, RTLD_NOW), name));
}

// What the probe has written since the last call. It must have been opened.
std::string TakeLog() {
  return std::exchange(*SymbolOf<std::string>(kProbe, "rknn_probe_log"), "");
}

OpenedPlugin Probe(const char* variant = "", std::map<std::string, std::string> settings = {}) {
  setenv("RKNN_PROBE", variant, 1);
  return OpenedPlugin(kProbe, std::move(settings));
}

PluginCall CallOf(const std::string& does,
                  const Tensor& input = Tensor::Vector<float>({1, -2, 3})) {
  return {.op = "cstProbe",
          .attributes = {{"does", does}},
          .inputs = {input},
          .output_types = {input.type()},
          .shape_rule = "input0"};
}

std::vector<float> ResultOf(const OpenedPlugin& plugin, const PluginCall& call, int repeats = 1) {
  if (plugin.status().ok()) TakeLog();
  const absl::StatusOr<Tensors> outputs = plugin.Run(call, repeats);
  EXPECT_TRUE(outputs.ok()) << outputs.status();
  return outputs.ok() ? outputs->front().ToFloats() : std::vector<float>();
}

std::string ErrorOf(const OpenedPlugin& plugin, const PluginCall& call = CallOf("")) {
  return plugin.Run(call).status().ToString();
}

TEST(RknnOps, CallbacksComeInOrderAndComputeNativeIsOnlyReported) {
  const OpenedPlugin plugin = Probe();
  EXPECT_THAT(ResultOf(plugin, CallOf(""), 2), ElementsAre(2, -4, 6));
  EXPECT_EQ(TakeLog(), "init prepare compute prepare compute 2 runs destroy ");
  const PluginOperator& facts = plugin.operators().at(0);
  EXPECT_EQ(Cat(facts.name, facts.interface, facts.target, facts.version), "cstProberknncpu3");
  EXPECT_THAT(facts.notes, ElementsAre(HasSubstr("compute_native")));
}

TEST(RknnOps, EachNodeHasItsOwnPrivateData) {
  const OpenedPlugin plugin = Probe();
  const PluginCall call = CallOf("");
  Graph graph;
  const Values first = AddPluginNode(graph, call, {graph.AddInput("x", ElementType::kFloat32)});
  graph.AddOutput(AddPluginNode(graph, call, first, "second")[0]);
  TakeLog();
  const Tensors outputs = RunGraph(std::move(graph), {*call.inputs[0]}, plugin.Options(3)).value();
  EXPECT_THAT(outputs[0].ToFloats(), ElementsAre(4, -8, 12));
  EXPECT_THAT(TakeLog(), EndsWith("3 runs destroy 3 runs destroy "));
}

TEST(RknnOps, AttributesHaveRknnsTypes) {
  PluginCall call = CallOf("log attributes");
  call.attributes.Set("count", int64_t{1} << 40);
  call.attributes.Set("gain", 0.5F);
  call.attributes.Set("pads", Ints{1, -2});
  call.attributes.Set("gains", std::vector<float>{1, 2});
  call.attributes.Set("mode", "edge");
  ResultOf(Probe(), call);
  EXPECT_THAT(TakeLog(), HasSubstr("name=node count=1099511627776i gain=0.500000f pads=1i-2i "
                                   "gains=1.000000f2.000000f mode=edge missing=none0 "));
}

TEST(RknnOps, StringsAreQuotedForTheOperatorsThatAreListed) {
  // The probe then no longer knows its own orders.
  const PluginCall call = CallOf("fail in init");
  EXPECT_TRUE(Probe("", {{"rknn_quote_strings", "Other, cstProbe"}}).Run(call).ok());
  EXPECT_FALSE(Probe("", {{"rknn_quote_strings", "Other"}}).Run(call).ok());
  EXPECT_THAT(ErrorOf(Probe("", {{"rknn_other", ""}})), HasSubstr("unknown setting 'rknn_other'"));
}

TEST(RknnOps, TensorsAreFloat32AndNchwAtRankFour) {
  PluginCall call = CallOf("log tensors", Tensor::Of<float>({1, 2, 1, 1}, {1, 2}));
  call.inputs.insert(call.inputs.end(), {std::nullopt, Tensor::Vector<int64_t>({7}), std::nullopt});
  ResultOf(Probe(), call);
  // Index, rank, elements, bytes, format, type and the memory's bytes.
  EXPECT_THAT(TakeLog(), HasSubstr("init 0,4,2,8,0,0,8, 1,0,0,0,3,0,0, 2,1,1,4,3,0,4, prepare"));
}

TEST(RknnOps, OtherTypesAreConvertedExactlyOrRefused) {
  const OpenedPlugin plugin = Probe();
  using enum ElementType;
  for (const ElementType type : {kFloat16, kBfloat16, kInt8, kUint8, kInt32, kInt64})
    EXPECT_THAT(ResultOf(plugin, CallOf("", Tensor::Scalar(type, 21))), ElementsAre(42));
  EXPECT_THAT(ResultOf(plugin, CallOf("", Tensor::Scalar(kBool, 1))), ElementsAre(1));
  EXPECT_THAT(ErrorOf(plugin, CallOf("", Tensor::Scalar(kInt8, 64))),
              HasSubstr("128, which is no int8"));
  EXPECT_THAT(ErrorOf(plugin, CallOf("", Tensor::Scalar(kFloat64, 1))),
              HasSubstr("RKNN has no float64"));

  constexpr int64_t kLarge = (int64_t{1} << 40) + 1;
  const PluginCall call = CallOf("", Tensor::Scalar(kLarge));
  EXPECT_THAT(ErrorOf(plugin, call), HasSubstr("rknn_keep_integers"));
  EXPECT_THAT(Probe("", {{"rknn_keep_integers", "cstProbe"}}).Run(call).value()[0].ToInts(),
              ElementsAre(2 * kLarge));
}

TEST(RknnOps, AFailureNamesThePluginAndTheCallback) {
  const OpenedPlugin plugin = Probe();
  for (const std::string callback : {"init", "prepare", "compute"}) {
    TakeLog();
    EXPECT_THAT(ErrorOf(plugin, CallOf("fail in " + callback)),
                AllOf(HasSubstr("plugin 'test'"), HasSubstr(callback + " returned -7")));
    EXPECT_EQ(TakeLog().ends_with("destroy "), callback != "init");
  }
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(ResultOf(plugin, CallOf("fail in destroy")), ElementsAre(2, -4, 6));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("plugin 'test', node 'node' (cstProbe): destroy returned -7"));
  EXPECT_THAT(ErrorOf(plugin, CallOf("throw")), HasSubstr("thrown"));
  EXPECT_THAT(ErrorOf(plugin, CallOf("resize")), HasSubstr("changed the size of output 0"));
  EXPECT_TRUE(absl::IsUnimplemented(plugin.Run(CallOf("decline")).status()));
}

TEST(RknnOps, ABrokenDescriptorIsRefused) {
  EXPECT_THAT(ErrorOf(Probe("null")), HasSubstr("get_rknn_custom_op returned null"));
  EXPECT_THAT(ErrorOf(Probe("no compute")), HasSubstr("compute is null"));
  EXPECT_THAT(ErrorOf(Probe("no target")), HasSubstr("target is 0"));
  EXPECT_THAT(ErrorOf(Probe("gpu without its file")), HasSubstr("'missing.cl'"));
  EXPECT_THAT(ErrorOf(Probe("gpu without options")), HasSubstr("FACTOR"));
  EXPECT_THAT(ErrorOf(Probe("gpu without its kernel")), HasSubstr("no kernel 'Other'"));
}

TEST(RknnOps, TheGpuTargetImportsItsTensorsAndItsLeaksAreReclaimed) {
  const OpenedPlugin plugin = Probe("gpu");
  EXPECT_THAT(ResultOf(plugin, CallOf(""), 3), ElementsAre(2, -4, 6));
  const auto& freed = *SymbolOf<std::atomic<int>>(kProbe, "rknn_probe_freed");
  EXPECT_TRUE(Eventually([&] { return freed == 2; }));
  EXPECT_THAT(ResultOf(plugin, CallOf("import addresses")), ElementsAre(2, -4, 6));
  EXPECT_THAT(ResultOf(plugin, CallOf("finish on the CPU"), 2), ElementsAre(102, -4, 6));
  EXPECT_THAT(ResultOf(plugin, CallOf("sync first")), ElementsAre(2, -4, 6));
  EXPECT_THAT(ResultOf(plugin, CallOf("", Tensor::Scalar(int64_t{4}))), ElementsAre(8));
  EXPECT_THAT(ErrorOf(plugin, CallOf("import too much")), HasSubstr("compute returned -61"));
}

[[noreturn]] void RunOnADriverThatImports() {
  SimulatedDriver& driver =
      *SymbolOf<SimulatedDriverFunction>(NNMUX_SIMULATED_OPENCL, kSimulatedDriverFunction)();
  driver.extensions = "cl_arm_import_memory_dma_buf";
  const OpenedPlugin plugin = Probe("gpu", {{"library", NNMUX_SIMULATED_OPENCL}});
  EXPECT_THAT(ResultOf(plugin, CallOf(""), 3), ElementsAre(2, -4, 6));
  EXPECT_EQ(driver.imports, 2);
  EXPECT_EQ(driver.transfers, 0);
  driver.refuses_imports = true;
  EXPECT_THAT(ResultOf(plugin, CallOf("")), ElementsAre(2, -4, 6));
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

// In a process of its own, as a process opens one device.
TEST(RknnOpsDeathTest, ADriversOwnImportIsUsedOnceForEachTensor) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(RunOnADriverThatImports(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace nnmux::testing
