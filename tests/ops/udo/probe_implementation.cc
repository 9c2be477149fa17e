#include "tests/ops/udo/probe.h"

extern "C" {

UdoProbe* udo_probe = nullptr;

SnpeUdo_ErrorType_t SnpeUdo_getVersion(SnpeUdo_LibVersion_t** version) {
  *version = &udo_probe->version;
  return udo_probe->Enter("getVersion");
}

SnpeUdo_ErrorType_t SnpeUdo_initImplLibrary(void* infrastructure) {
  udo_probe->dsp = static_cast<SnpeUdo_DspGlobalInfrastructure_t*>(infrastructure);
  if (udo_probe->core == SNPE_UDO_CORETYPE_DSP && udo_probe->dsp->infraType != udo_probe->hexnn) {
    return SNPE_UDO_INVALID_ARGUMENT;
  }
  return udo_probe->Enter("initImplLibrary");
}

SnpeUdo_ErrorType_t SnpeUdo_terminateImplLibrary() {
  return udo_probe->Enter("terminateImplLibrary");
}

SnpeUdo_ErrorType_t SnpeUdo_getImpInfo(SnpeUdo_ImpInfo_t** result) {
  static char name[] = "Probe";
  static SnpeUdo_ImpInfo_t info;
  *result = &(info = {udo_probe->core, name, name, 1});
  return udo_probe->Enter("getImpInfo");
}

SnpeUdo_ErrorType_t SnpeUdo_validateOperation(SnpeUdo_String_t, uint32_t, const SnpeUdo_Param_t*) {
  return udo_probe->Enter("validateOperation");
}

SnpeUdo_ErrorType_t SnpeUdo_queryOperation(SnpeUdo_String_t, uint32_t, const SnpeUdo_Param_t*,
                                           uint32_t* input_count,
                                           SnpeUdo_QuantizationType_t** input_quantisations,
                                           SnpeUdo_HexNNTensorLayout_t** input_layouts,
                                           uint32_t* output_count,
                                           SnpeUdo_QuantizationType_t** output_quantisations,
                                           SnpeUdo_HexNNTensorLayout_t** output_layouts) {
  static std::vector<uint32_t> quantisations;
  static std::vector<uint32_t> layouts;
  quantisations.assign(udo_probe->input_count + 1, udo_probe->quantisation);
  layouts.assign(udo_probe->input_count + 1, udo_probe->layout);
  *input_count = udo_probe->input_count;
  *output_count = 1;
  *input_quantisations = *output_quantisations = quantisations.data();
  *input_layouts = *output_layouts = udo_probe->layout != 0 ? layouts.data() : nullptr;
  return udo_probe->Enter("queryOperation");
}

// Every node gets the same factory.
SnpeUdo_ErrorType_t SnpeUdo_createOpFactory(SnpeUdo_CoreType_t core, void* infrastructure,
                                            SnpeUdo_String_t type, uint32_t count,
                                            SnpeUdo_Param_t* parameters,
                                            SnpeUdo_OpFactory_t* factory) {
  udo_probe->node = {core, type, count, parameters};
  udo_probe->factory_infrastructure = infrastructure;
  if (core == SNPE_UDO_CORETYPE_DSP) {
    udo_probe->graph_ids.push_back(
        static_cast<SnpeUdo_HexNNv2OpFactoryInfra_t*>(infrastructure)->graphId);
  }
  *factory = reinterpret_cast<SnpeUdo_OpFactory_t>(udo_probe);
  return udo_probe->Enter("createOpFactory");
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOpFactory(SnpeUdo_OpFactory_t) {
  return udo_probe->Enter("releaseOpFactory");
}

struct _SnpeUdo_Operation_t {
  void* handle;
  SnpeUdo_OpDefinition_t node;
};

SnpeUdo_ErrorType_t SnpeUdo_createOperation(SnpeUdo_OpFactory_t, void* handle, uint32_t input_count,
                                            SnpeUdo_TensorParam_t* inputs, uint32_t output_count,
                                            SnpeUdo_TensorParam_t* outputs,
                                            SnpeUdo_Operation_t* operation) {
  if (const SnpeUdo_ErrorType_t failure = udo_probe->Enter("createOperation")) return failure;
  SnpeUdo_OpDefinition_t node = udo_probe->node;
  node.numOfInputs = input_count;
  node.inputs = inputs;
  node.numOfOutputs = output_count;
  node.outputs = outputs;
  if (handle != nullptr && udo_probe->dsp->hexNNv2Infra.udoGetVtcmPtr(handle) != nullptr) {
    udo_probe->had_vtcm_before_executing = true;
  }
  *operation = new _SnpeUdo_Operation_t{handle, node};
  return 0;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOp(SnpeUdo_Operation_t operation) {
  delete operation;
  return udo_probe->Enter("releaseOp");
}

SnpeUdo_ErrorType_t SnpeUdo_executeOp(SnpeUdo_Operation_t operation, bool blocking, uint32_t,
                                      SnpeUdo_ExternalNotify_t) {
  if (!blocking) return SNPE_UDO_UNSUPPORTED_FEATURE;
  udo_probe->handle = operation->handle;
  udo_probe->node = operation->node;
  udo_probe->execute();
  return udo_probe->Enter("executeOp");
}

static SnpeUdo_ErrorType_t ExecutePackaged(SnpeUdo_Operation_t operation, bool blocking,
                                           uint32_t id, SnpeUdo_ExternalNotify_t notify) {
  udo_probe->Enter("execute_op");
  return SnpeUdo_executeOp(operation, blocking, id, notify);
}

// For the setting function_package.
udo_func_package_t probe_functions = {
    SnpeUdo_createOpFactory,  SnpeUdo_createOperation, ExecutePackaged,       SnpeUdo_releaseOp,
    SnpeUdo_releaseOpFactory, /*validate_op=*/nullptr, SnpeUdo_queryOperation};
udo_func_package_t incomplete_functions = {SnpeUdo_createOpFactory};
}
