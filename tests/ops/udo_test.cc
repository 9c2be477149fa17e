// The host of UDO packages, seen from a plugin. tests/e2e/test_udo.py runs the examples.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "backends/ops/udo/range.h"
#include "tests/ops/fixture.h"
#include "tests/ops/udo/probe.h"
#include "tests/support/dice.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Pads = std::array<uint32_t, 6>;  // Top, bottom, left, right, front and back.

constexpr char kImplementation[] = "libudo_probe.so";
constexpr char kRegistration[] = "libudo_probe_registration.so";

std::vector<uint32_t> Dimensions(const SnpeUdo_TensorParam_t& tensor) {
  return {tensor.currDimensions, tensor.currDimensions + tensor.tensorRank};
}

template <typename T>
std::vector<T> Elements(const void* data, size_t count) {
  return {static_cast<const T*>(data), static_cast<const T*>(data) + count};
}

// The formula of docs/udo.md.
size_t D32Index(const uint32_t* size, const Pads& pads, size_t b, size_t h, size_t w, size_t d) {
  const size_t height = pads[0] + size[1] + pads[1];
  const size_t width = pads[2] + size[2] + pads[3];
  const size_t depth = pads[4] + size[3] + pads[5];
  h += pads[0], w += pads[2], d += pads[4];
  return (((b * height + h) * (depth / 32) + d / 32) * width + w) * 32 + d % 32;
}

class Udo : public ::testing::Test {
 protected:
  Udo() {
    std::string name = fs::temp_directory_path() / "udo-XXXXXX";
    folder = mkdtemp(name.data());
    for (const char* library : {kImplementation, kRegistration}) {
      const fs::path path = fs::path(NNMUX_TEST_PLUGINS) / library;
      fs::create_symlink(path, folder / library);
      *static_cast<UdoProbe**>(dlsym(dlopen(path.c_str(), RTLD_NOW), "udo_probe")) = &probe;
    }
    probe.execute = [this] { Copy(); };
  }
  ~Udo() override { fs::remove_all(folder); }

  void Configure(std::string_view settings) const {
    std::ofstream(folder / "test.toml") << "[udo]\n" << settings;
  }

  // Makes it a package with a registration library, in the structures of its version.
  void Register(SnpeUdo_CoreType_t core, std::span<SnpeUdo_Param_t> parameters = {}) {
    static char other[] = "Other";
    static char type[] = "Probe";
    static char file[] = "/vendor/lib/libudo_probe.so";
    static SnpeUdo_OpCoreInfo_t per_core{};
    SnpeUdo_OperationInfo_t infos[] = {
        {other, SNPE_UDO_CORETYPE_GPU},
        {type, core, static_cast<uint32_t>(parameters.size()), parameters.data()}};
    infos[1].opPerCoreInfo = &per_core;
    infos[1].numOfCoreInfo = 0xdeadbeef;  // As the SDK's generated code may leave it.
    const size_t stride = probe.version.apiVersion.minor == 3 ? 72 : 88;
    std::memcpy(&operations, &infos[0], stride);
    std::memcpy(reinterpret_cast<char*>(&operations) + stride, &infos[1], stride);
    library = {core, file};
    probe.core = core;
    probe.registration = {type, core, 1, &library, type, 2, operations};
    entry = kRegistration;
  }

  OpenedPlugin Open() const { return OpenedPlugin(folder / entry); }

  absl::StatusOr<Tensors> Run(const Tensor& input, const Attributes& attributes = {},
                              int repeats = 1) const {
    return Open().Run({.op = "Probe",
                       .attributes = attributes,
                       .inputs = {input},
                       .output_types = {input.type()},
                       .shape_rule = "input0"},
                      repeats);
  }

  const SnpeUdo_HexNNv2GlobalInfra_t& host() const { return probe.dsp->hexNNv2Infra; }
  SnpeUdo_TensorParam_t& in() const { return probe.node.inputs[0]; }
  SnpeUdo_TensorParam_t& out() const { return probe.node.outputs[0]; }

  Pads InputPads() const {
    Pads pads{};
    EXPECT_EQ(host().udoGetInputD32Paddings(probe.handle, 0, &pads[0], &pads[1], &pads[2], &pads[3],
                                            &pads[4], &pads[5]),
              0);
    return pads;
  }

  int SetOutput(const Pads& pads, SnpeUdo_DataType_t type = SNPE_UDO_DATATYPE_FIXED_8) const {
    const uint32_t* const size = in().currDimensions;
    return host().udoSetOutputD32ShapeSizePaddings(probe.handle, 0, size[0], size[1], pads[0],
                                                   pads[1], size[2], pads[2], pads[3], size[3],
                                                   pads[4], pads[5], type);
  }

  // The identity, on plain tensors.
  void Copy() const {
    if (probe.core == SNPE_UDO_CORETYPE_CPU) {
      const auto& cpu = *static_cast<SnpeUdo_CpuInfrastructure_t*>(probe.factory_infrastructure);
      std::memcpy(cpu.getData(out().tensorData), cpu.getData(in().tensorData),
                  cpu.getDataSize(in().tensorData));
      return;
    }
    uint32_t bytes = in().dataType / SNPE_UDO_DATATYPE_FIXED_8;
    for (const uint32_t extent : Dimensions(in())) bytes *= extent;
    std::memcpy(out().tensorData, in().tensorData, bytes);
    host().udoSetOutputTensorSize(probe.handle, 0, bytes);
  }

  UdoProbe probe;
  fs::path folder;
  std::string entry = kImplementation;
  SnpeUdo_OperationInfo_t operations[2] = {};
  SnpeUdo_LibraryInfo_t library{};
  const Tensor bytes = Tensor::Of<uint8_t>({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor floats = Tensor::Of<float>({1, 2, 1, 3}, {-1, 0, 1, 2, 3, 4});
};

TEST_F(Udo, ADspLibraryAloneGoesThroughItsLifeInOrder) {
  EXPECT_TRUE(Gives(Run(bytes), {bytes}));
  std::vector<std::string> order;
  for (const std::string& call : probe.calls) {
    if (std::find(order.begin(), order.end(), call) == order.end()) order.push_back(call);
  }
  EXPECT_THAT(order,
              ElementsAre("getVersion", "initImplLibrary", "getImpInfo", "validateOperation",
                          "queryOperation", "createOpFactory", "createOperation", "executeOp",
                          "releaseOp", "releaseOpFactory", "terminateImplLibrary"));
  const PluginOperator facts = Open().operators().at(0);
  EXPECT_EQ(Cat(facts.name, facts.interface, facts.target, facts.version), "Probeudodsp2.1.0");
}

TEST_F(Udo, ANodeWithNothingToComputeIsNotExecuted) {
  const Tensor empty = Tensor::Of<uint8_t>({1, 0, 2, 2}, {});
  EXPECT_TRUE(Gives(Run(empty), {empty}));
  EXPECT_THAT(probe.calls, Not(Contains("createOpFactory")));
}

TEST_F(Udo, ASharedFactoryIsReleasedOnceAndNoGraphIdComesTwice) {
  {
    Graph graph;
    const PluginCall call{
        .op = "Probe", .output_types = {ElementType::kUint8}, .shape_rule = "input0"};
    const Values first = AddPluginNode(graph, call, {graph.AddInput("", ElementType::kUint8)});
    graph.AddOutput(AddPluginNode(graph, call, first)[0]);
    EXPECT_TRUE(Gives(RunGraph(std::move(graph), {bytes}, Open().Options()), {bytes}));
  }
  EXPECT_EQ(std::count(probe.calls.begin(), probe.calls.end(), "releaseOp"), 2);
  EXPECT_EQ(std::count(probe.calls.begin(), probe.calls.end(), "releaseOpFactory"), 1);
  ASSERT_EQ(probe.graph_ids.size(), 2);
  EXPECT_NE(probe.graph_ids[0], probe.graph_ids[1]);
}

TEST_F(Udo, EachVersionGetsItsOwnTableAndRegistrationLayout) {
  for (const uint32_t minor : {3, 4, 5, 6}) {
    probe.version.apiVersion = {1, minor, 0};
    Register(SNPE_UDO_CORETYPE_DSP);
    std::atomic<int> calls = 0;
    probe.execute = [&] {
      EXPECT_EQ(probe.dsp->dspInfraVersion.minor, minor);
      auto run = host().udoRunWorkerThreads;
      if (minor == 3) {
        std::memcpy(&run, &host().udoVtcmIsReal, sizeof run);
      } else {
        EXPECT_EQ(host().udoVtcmIsReal(probe.handle), 0);
      }
      run(
          probe.handle, 2, [](void*, void* data) { ++*static_cast<std::atomic<int>*>(data); },
          &calls);
      Copy();
    };
    EXPECT_TRUE(Gives(Run(bytes), {bytes})) << minor;
    EXPECT_EQ(calls, 2);
  }
}

TEST_F(Udo, OtherVersionsAndHexNnV3AreRefused) {
  for (const SnpeUdo_Version_t api : {SnpeUdo_Version_t{1, 2, 0}, {1, 7, 0}, {2, 5, 0}}) {
    probe.version.apiVersion = api;
    EXPECT_TRUE(IsRefused(Run(bytes), "expected 1.3 to 1.6"));
  }
  probe.version.apiVersion = {1, 6, 0};
  probe.hexnn = UDO_INFRA_HEXNN_V3;
  EXPECT_TRUE(IsRefused(Run(bytes), "written for HexNN v3"));
  EXPECT_EQ(probe.calls.back(), "terminateImplLibrary");
}

TEST_F(Udo, FunctionsMayComeAsAPackageWithNoValidation) {
  Configure("function_package = 'probe_functions'");
  EXPECT_TRUE(Gives(Run(bytes), {bytes}));
  EXPECT_THAT(probe.calls, Contains("execute_op"));
  EXPECT_THAT(probe.calls, Not(Contains("validateOperation")));
  Configure("function_package = 'incomplete_functions'");
  EXPECT_TRUE(IsRefused(Run(bytes), "'incomplete_functions' has a null function"));
}

TEST_F(Udo, AFailureInAnyCallbackNamesItAndThePlugin) {
  Register(SNPE_UDO_CORETYPE_DSP);
  for (const char* function :
       {"initRegLibrary", "getVersion", "getRegInfo", "initImplLibrary", "getImpInfo",
        "validateOperation", "queryOperation", "createOpFactory", "createOperation", "executeOp"}) {
    probe.failing = function;
    probe.calls.clear();
    const absl::StatusOr<Tensors> result = Run(bytes);
    EXPECT_TRUE(IsRefused(result, Cat("SnpeUdo_", function, " returned SNPE_UDO_UNKNOWN_ERROR")));
    EXPECT_TRUE(IsRefused(result, "plugin 'test'"));
    // Only what was made is released.
    const auto count = [&](const char* call) {
      return std::count(probe.calls.begin(), probe.calls.end(), call);
    };
    EXPECT_EQ(count("releaseOp"), count("executeOp")) << function;
    EXPECT_EQ(count("releaseOpFactory"), count("createOperation")) << function;
    EXPECT_EQ(count("terminateRegLibrary"), probe.failing != "initRegLibrary") << function;
  }
  for (const char* function : {"releaseOp", "releaseOpFactory", "terminateImplLibrary"}) {
    probe.failing = function;
    EXPECT_TRUE(Gives(Run(bytes), {bytes}));
  }
}

TEST_F(Udo, ABrokenRegistrationIsRefusedAndAMissingCoreIsListed) {
  Register(SNPE_UDO_CORETYPE_CPU);
  const std::vector<PluginOperator> listed = Open().operators();
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[0].problem, "");
  EXPECT_THAT(listed[1].problem, HasSubstr("names no implementation"));
  probe.registration.numOfOperations = 1 << 30;
  EXPECT_TRUE(IsRefused(Run(floats), "1073741824 operations"));
  Register(SNPE_UDO_CORETYPE_CPU);
  probe.registration.implementationLib = nullptr;
  EXPECT_TRUE(IsRefused(Run(floats), "libraries at null"));
  Register(SNPE_UDO_CORETYPE_CPU);
  fs::remove(folder / kImplementation);
  EXPECT_TRUE(IsRefused(Run(floats), kImplementation));
}

TEST_F(Udo, TheCpuGetsChannelsLastUnlessTheSettingsSayOtherwise) {
  Register(SNPE_UDO_CORETYPE_CPU);
  std::vector<uint32_t> dimensions;
  std::vector<float> seen;
  probe.execute = [&] {
    const auto& cpu = *static_cast<SnpeUdo_CpuInfrastructure_t*>(probe.factory_infrastructure);
    dimensions = Dimensions(in());
    seen = Elements<float>(cpu.getData(in().tensorData), 6);
    Copy();
  };
  EXPECT_TRUE(Gives(Run(floats), {floats}));
  EXPECT_THAT(dimensions, ElementsAre(1, 1, 3, 2));
  EXPECT_THAT(seen, ElementsAre(-1, 2, 0, 3, 1, 4));
  const Tensor volume = floats.Reshaped({1, 2, 3, 1, 1});
  EXPECT_TRUE(Gives(Run(volume), {volume}));
  EXPECT_THAT(dimensions, ElementsAre(1, 3, 1, 1, 2));
  EXPECT_THAT(seen, ElementsAre(-1, 2, 0, 3, 1, 4));
  EXPECT_TRUE(Run(floats.Reshaped({1, 2, 3})).ok());
  EXPECT_THAT(seen, ElementsAre(-1, 0, 1, 2, 3, 4));
  Configure("[udo.Probe]\nlayout = 'unchanged'");
  EXPECT_TRUE(Gives(Run(floats), {floats}));
  EXPECT_THAT(dimensions, ElementsAre(1, 2, 1, 3));
}

TEST_F(Udo, TheCpuGetsIntegersOnlyOnRequestAndTheRegistrationMayDecline) {
  Register(SNPE_UDO_CORETYPE_CPU);
  EXPECT_TRUE(IsRefused(Run(bytes), "integers = true"));
  Configure("integers = true");
  probe.validate = [](const SnpeUdo_OpDefinition_t& node) {
    return node.inputs->dataType == SNPE_UDO_DATATYPE_UINT_8 ? 0 : SNPE_UDO_WRONG_OPERATION;
  };
  EXPECT_TRUE(Gives(Run(bytes), {bytes}));
  EXPECT_TRUE(absl::IsUnimplemented(Run(floats).status()));
  EXPECT_TRUE(IsRefused(Run(Tensor::Vector<int64_t>({1})), "input 0 is int64"));
}

TEST_F(Udo, ParametersHaveTheDeclaredOrderAndTypes) {
  char name[] = "stride";
  SnpeUdo_Param_t stride{SNPE_UDO_PARAMTYPE_TENSOR, name};
  stride.tensorParam.dataType = SNPE_UDO_DATATYPE_UINT_16;
  Register(SNPE_UDO_CORETYPE_DSP, {&stride, 1});
  Configure(R"(parameters = [{name = "weights", input = 1, type = "fixed8"},
                             {name = "k", type = "uint8"}, {name = "group", default = 7}])");
  std::vector<std::string> names;
  probe.execute = [&] {
    const std::span given(probe.node.staticParams, probe.node.numOfStaticParams);
    for (const SnpeUdo_Param_t& parameter : given) names.emplace_back(parameter.paramName);
    ASSERT_EQ(given.size(), 7);
    EXPECT_THAT(Elements<uint8_t>(given[0].tensorParam.tensorData, 3), ElementsAre(0, 51, 255));
    EXPECT_FLOAT_EQ(given[0].tensorParam.quantizeParams.TFParams.maxValue, 5);
    EXPECT_EQ(given[1].scalarParam.dataType, SNPE_UDO_DATATYPE_UINT_8);
    EXPECT_EQ(given[1].scalarParam.dataValue.uint8Value, 200);
    EXPECT_EQ(given[2].scalarParam.dataValue.int32Value, 7);
    EXPECT_THAT(Dimensions(given[3].tensorParam), ElementsAre(1));
    EXPECT_THAT(Elements<uint16_t>(given[3].tensorParam.tensorData, 1), ElementsAre(2));
    EXPECT_STREQ(given[4].stringParam, "edge");
    EXPECT_EQ(given[5].scalarParam.dataValue.floatValue, 0.5F);
    EXPECT_THAT(Elements<int32_t>(given[6].tensorParam.tensorData, 2), ElementsAre(-1, 3));
    Copy();
  };
  PluginCall call{
      .op = "Probe",
      .attributes = {{"mode", "edge"}, {"alpha", 0.5F}, {"pads", Ints{-1, 3}}, {"stride", 2}},
      .inputs = {bytes, Tensor::Vector<float>({0, 1, 5})},
      .constants = {1},
      .output_types = {ElementType::kUint8},
      .shape_rule = "input0"};
  EXPECT_TRUE(IsRefused(Open().Run(call), "lacks the parameter 'k'"));
  call.attributes.Set("k", 256);
  EXPECT_TRUE(IsRefused(Open().Run(call), "parameter 'k': it holds 256"));
  call.attributes.Set("k", 200);
  EXPECT_TRUE(Gives(Open().Run(call), {bytes}));
  EXPECT_THAT(names, ElementsAre("weights", "k", "group", "stride", "mode", "alpha", "pads"));
  call.constants = {};
  EXPECT_TRUE(IsRefused(Open().Run(call), "must be a constant"));
}

TEST_F(Udo, MistakesInTheSettingsNameTheirLine) {
  for (const char* text :
       {"cor = 'cpu'", "core = 'npu'", "threads = 5", "layout = 1", "output_ranges = [[1, 1]]",
        "input_ranges = ['input0']", "parameters = [{type = 'uint8'}]", "vtcm_bytes = -1", "= 1"}) {
    Configure(text);
    EXPECT_TRUE(IsRefused(Run(bytes), "test.toml: line 2")) << text;
  }
  Configure("[udo.Prob]");
  EXPECT_TRUE(IsRefused(Run(bytes), "no such operator"));
}

TEST_F(Udo, FloatsAreQuantisedInAMeasuredOrAStatedRange) {
  probe.quantisation = SNPE_UDO_QUANTIZATION_TF;
  EXPECT_TRUE(IsRefused(Run(floats), "write `output_ranges = "));
  Configure("output_ranges = ['input0']");
  EXPECT_TRUE(Gives(Run(floats), {floats}, 0, 5.0 / 254 / 2));
  EXPECT_TRUE(IsRefused(Run(Tensor::Vector<float>({1, INFINITY})), "input 0: it holds inf"));

  // The node's own ranges come first. The levels are copied, and so the values are doubled.
  const Attributes ranges{{"udo_input_ranges", std::vector<float>{0, 255}},
                          {"udo_output_ranges", std::vector<float>{0, 510}}};
  EXPECT_TRUE(Gives(Run(floats, ranges), {Tensor::Of<float>({1, 2, 1, 3}, {0, 0, 2, 4, 6, 8})}));
  EXPECT_EQ(probe.node.numOfStaticParams, 0);
  EXPECT_TRUE(IsRefused(Run(floats, {{"udo_input_ranges", std::vector<float>{1}}}), "in pairs"));
  EXPECT_TRUE(IsRefused(Run(Tensor::Vector<int8_t>({1})), "expected float32, uint8 or uint16"));
  probe.quantisation = SNPE_UDO_QUANTIZATION_QMN;
  EXPECT_TRUE(IsRefused(Run(floats), "the quantisation 2"));
}

TEST(UdoRange, AMeasuredOneHoldsEveryValueAndZeroExactly) {
  Dice dice(1);
  for (int trial = 0; trial < 500; ++trial) {
    const double scale = std::pow(10.0, static_cast<double>(dice.Between(-20, 20)));
    const Tensor values = RandomTensor(dice.engine, ElementType::kFloat32, {dice.Between(0, 9)},
                                       dice.OneIn(3) ? 0 : -scale, dice.OneIn(3) ? 0 : scale);
    const ops::udo::Range range = *ops::udo::MeasureRange(values.values<float>());
    ASSERT_TRUE(ops::udo::IsValid(range));
    const ops::udo::Levels levels(range, 255);
    const double step = (range.maxValue - range.minValue) / 255.0;
    EXPECT_NEAR(levels.Real(levels.Quantise(0)), 0, step / 1000);
    for (const float value : values.values<float>()) {
      EXPECT_NEAR(levels.Real(levels.Quantise(value)), value, step * 0.501);
    }
  }
}

// The plugin finds each element by the formula, and writes it by the formula with other paddings.
TEST_F(Udo, D32FollowsTheIndexFormula) {
  probe.layout = SNPE_UDO_DSP_TENSOR_LAYOUT_D32;
  Dice dice(2);
  for (int trial = 0; trial < 150; ++trial) {
    const bool is_transposed = dice.OneIn(2);
    Configure(is_transposed ? "" : "layout = 'unchanged'");
    const auto between = [&](int low, int high) {
      return static_cast<uint32_t>(dice.Between(low, high));
    };
    const uint32_t size[] = {between(1, 2), between(1, 5), between(1, 9), between(1, 70)};
    const ElementType type =
        dice.Pick({ElementType::kUint8, ElementType::kUint16, ElementType::kInt32});
    const Shape shape = is_transposed ? Shape{size[0], size[3], size[1], size[2]}
                                      : Shape{size[0], size[1], size[2], size[3]};
    const Tensor input = RandomTensor(dice.engine, type, shape, 1, 255);
    Pads chosen = {between(0, 4), between(0, 4), between(0, 7), 0, between(0, 31), 0};
    chosen[3] = -(chosen[2] + size[2]) % 4;
    chosen[5] = -(chosen[4] + size[3]) % 32;
    const size_t element = SizeOf(type);
    probe.execute = [&] {
      ASSERT_THAT(Dimensions(in()), ::testing::ElementsAreArray(size));
      const Pads pads = InputPads();
      ASSERT_THAT(pads, ElementsAre(4, 4, 4, -size[2] % 4, 0, -size[3] % 32));
      ASSERT_EQ(SetOutput(chosen, in().dataType), 0);
      const auto* const from = static_cast<const std::byte*>(in().tensorData);
      auto* const to = static_cast<std::byte*>(out().tensorData);
      ASSERT_EQ((reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to)) % 128, 0);
      for (size_t index = 0; index < static_cast<size_t>(input.count()); ++index) {
        const size_t d = index % size[3], w = index / size[3] % size[2];
        const size_t h = index / size[3] / size[2] % size[1];
        const size_t b = index / size[3] / size[2] / size[1];
        const size_t model =
            is_transposed ? ((b * size[3] + d) * size[1] + h) * size[2] + w : index;
        const std::byte* const value = from + D32Index(size, pads, b, h, w, d) * element;
        ASSERT_EQ(std::memcmp(value, input.data() + model * element, element), 0);
        std::memcpy(to + D32Index(size, chosen, b, h, w, d) * element, value, element);
      }
    };
    ASSERT_TRUE(Gives(Run(input), {input}, 0)) << "trial " << trial;
  }
}

TEST_F(Udo, D32PaddingHoldsARealZeroInEveryRun) {
  probe.layout = SNPE_UDO_DSP_TENSOR_LAYOUT_D32;
  probe.quantisation = SNPE_UDO_QUANTIZATION_TF;
  Configure("input_ranges = [[-100, 155]]");
  probe.execute = [&] {
    EXPECT_EQ(std::exchange(*static_cast<uint8_t*>(in().tensorData), 0), 100);
    EXPECT_EQ(out().quantizeParams.TFParams.maxValue, 255);
    SetOutput(InputPads());
  };
  EXPECT_TRUE(Run(bytes, {}, 2).ok());
}

TEST_F(Udo, ImpossibleSizesFailTheRun) {
  const auto refuses = [&](std::function<void()> execute, std::string_view text) {
    probe.execute = std::move(execute);
    return IsRefused(Run(bytes), text);
  };
  const auto set = [&](uint32_t index, uint32_t size) {
    return host().udoSetOutputTensorSize(probe.handle, index, size);
  };
  EXPECT_TRUE(refuses([] {}, "did not call udoSetOutputTensorSize"));
  EXPECT_TRUE(refuses([&] { EXPECT_NE(set(0, 7), 0); }, "7 bytes for output 0, which has 6"));
  EXPECT_TRUE(refuses([&] { set(0, 5); }, "5 bytes, expected 6"));
  EXPECT_TRUE(refuses([&] { EXPECT_NE(set(1, 6), 0); }, "the index 1"));
  EXPECT_TRUE(refuses([&] { set(0, 6), out().currDimensions[0] = ~0U; }, "[4294967295,1,3,2]"));
  EXPECT_TRUE(refuses([&] { set(0, 6), out().dataType = SNPE_UDO_DATATYPE_FLOAT_32; }, "float32"));
  EXPECT_TRUE(refuses([&] { SetOutput({0, 0, 1, 0, 30, 0}); }, "which is plain"));
  probe.layout = SNPE_UDO_DSP_TENSOR_LAYOUT_D32;
  EXPECT_TRUE(refuses([&] { set(0, 6); }, "did not call udoSetOutputD32"));
  EXPECT_TRUE(refuses([&] { SetOutput({0, 0, 0, 0, 30, 0}); }, "a multiple of 4"));
  EXPECT_TRUE(refuses([&] { SetOutput({0, 0, 1, 0, 31, 0}); }, "a multiple of 4"));
  EXPECT_TRUE(refuses([&] { SetOutput({~0U, ~0U, ~2U, 0, ~1U, 0}); }, "which has"));
  EXPECT_TRUE(refuses([&] { SetOutput(InputPads(), SNPE_UDO_DATATYPE_FIXED_32); }, "the type 32"));
  EXPECT_TRUE(refuses([&] { ++in().currDimensions[0], SetOutput(InputPads()); }, "[2,1,3,2]"));
  EXPECT_TRUE(IsRefused(Run(bytes.Reshaped({1, 1, 1, 2, 3})), "rank 4"));
  probe.input_count = 2;
  EXPECT_TRUE(IsRefused(Run(bytes), "has 1 inputs"));
}

TEST_F(Udo, ADspLibraryExecutesOneNodeAtATime) {
  std::atomic<int> executing = 0;
  probe.execute = [&] {
    EXPECT_EQ(++executing, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    Copy();
    --executing;
  };
  const OpenedPlugin plugin = Open();
  const auto run = [&] {
    const PluginCall call{
        .op = "Probe", .inputs = {bytes}, .output_types = {bytes.type()}, .shape_rule = "input0"};
    EXPECT_TRUE(Gives(plugin.Run(call, /*repeats=*/10), {bytes}));
  };
  const std::jthread other(run);
  run();
}

TEST_F(Udo, AParameterTooLargeForAHalfFloatIsRefused) {
  Configure("parameters = [{ name = 'gain', type = 'float16', default = [65519.0] }]");
  EXPECT_TRUE(Gives(Run(bytes), {bytes}));
  Configure("parameters = [{ name = 'gain', type = 'float16', default = [-65520.0] }]");
  EXPECT_TRUE(IsRefused(Run(bytes), "half floats"));
}

TEST_F(Udo, WorkersRunAtOnceUpToTheCapAndReachVtcm) {
  struct Meeting {
    const SnpeUdo_HexNNv2GlobalInfra_t& host;
    const int expected;
    std::atomic<int> arrived = 0;
    std::atomic<void*> vtcm = nullptr;
  };
  const auto meet = [](void* handle, void* data) {
    Meeting& meeting = *static_cast<Meeting*>(data);
    meeting.vtcm = meeting.host.udoGetVtcmPtr(handle);
    for (++meeting.arrived; meeting.arrived < meeting.expected;) std::this_thread::yield();
  };
  for (const bool is_v60 : {false, true}) {
    Configure(is_v60 ? "threads = 2\nvtcm_bytes = 0" : "");
    probe.execute = [&] {
      Meeting meeting{host(), is_v60 ? 2 : 4};
      host().udoRunWorkerThreads(probe.handle, 100, meet, &meeting);
      EXPECT_EQ(meeting.arrived, meeting.expected);
      const uint32_t size = host().udoGetVtcmSize(probe.handle);
      EXPECT_EQ(size, is_v60 ? 0 : 256 << 10);
      ASSERT_EQ(meeting.vtcm == nullptr, is_v60);
      if (!is_v60) std::memset(meeting.vtcm, 1, size);
      void* const aligned = host().udoMemalign(4096, 1);
      void* const zeros = host().udoCalloc(2, 1);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(aligned) % 4096, 0);
      EXPECT_THAT(Elements<char>(zeros, 2), ElementsAre(0, 0));
      for (void* memory : {aligned, zeros, host().udoMalloc(1)}) host().udoFree(memory);
      Copy();
    };
    EXPECT_TRUE(Gives(Run(bytes), {bytes}));
  }
  EXPECT_FALSE(probe.had_vtcm_before_executing);

  probe.execute = [&] {
    const auto set_size = [](void* handle, void* data) {
      static_cast<UdoProbe*>(data)->dsp->hexNNv2Infra.udoSetOutputTensorSize(handle, 0, 6);
    };
    host().udoRunWorkerThreads(probe.handle, 2, set_size, &probe);
  };
  EXPECT_TRUE(IsRefused(Run(bytes), "a worker thread's handle"));
}

}  // namespace
}  // namespace nnmux::testing
