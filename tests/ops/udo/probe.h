// A UDO package that does what its test says, and records what it is given. Its one operator is
// "Probe". Each of its two libraries exports `UdoProbe* udo_probe`, which the test sets.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/ops/udo/snpe_udo.h"

struct UdoProbe {
  SnpeUdo_ErrorType_t Enter(const char* function) {
    calls.emplace_back(function);
    return failing == function ? SNPE_UDO_UNKNOWN_ERROR : 0;
  }

  SnpeUdo_LibVersion_t version{{2, 1, 0}, {1, 6, 0}};
  SnpeUdo_CoreType_t core = SNPE_UDO_CORETYPE_DSP;
  SnpeUdo_HexNNInfraType_t hexnn = UDO_INFRA_HEXNN_V2;
  SnpeUdo_RegInfo_t registration{};
  // Of each input, and of the one output.
  uint32_t input_count = 1;
  SnpeUdo_QuantizationType_t quantisation = SNPE_UDO_QUANTIZATION_NONE;
  SnpeUdo_HexNNTensorLayout_t layout = SNPE_UDO_DSP_TENSOR_LAYOUT_PLAIN;
  std::string failing;  // A function's name, without "SnpeUdo_".
  std::function<void()> execute = [] {};
  std::function<SnpeUdo_ErrorType_t(const SnpeUdo_OpDefinition_t&)> validate;

  std::vector<std::string> calls;
  const SnpeUdo_DspGlobalInfrastructure_t* dsp = nullptr;
  void* factory_infrastructure = nullptr;
  std::vector<unsigned long> graph_ids;
  void* handle = nullptr;
  bool had_vtcm_before_executing = false;
  SnpeUdo_OpDefinition_t node{};  // The latest.
};
