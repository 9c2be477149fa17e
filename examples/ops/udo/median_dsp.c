/* Median3x3, a UDO for HexNN v2: removes speckle from each channel of a picture, such as a depth
 * map. The edge's pixels are repeated beyond it.
 *
 * Its tensors are quantised and in D32. Worker threads take one line at a time: one row of one
 * slice of 32 channels. Each copies the three lines that it reads to its own part of VTCM, if they
 * fit. */
#include <math.h>
#include <string.h>

#include "snpe_udo.h"

enum { SLICE = 32, THREADS = 4 };

static const SnpeUdo_HexNNv2GlobalInfra_t* host;

/* With no parameters, one factory serves every node. */
static struct _SnpeUdo_OpFactory_t { char unused; } the_factory;

struct _SnpeUdo_Operation_t {
  void* handle;
  SnpeUdo_TensorParam_t* input; /* The host's, which it updates before each execution. */
  SnpeUdo_TensorParam_t* output;
};

typedef struct {
  const uint8_t* input;
  uint8_t* output;
  uint32_t batch, height, width, slices;
  uint32_t top, left, padded_height;
  size_t line_bytes;
  uint8_t output_level[256]; /* For each of the input's. */
  uint32_t next_line, next_thread;
} Job;

static size_t line_offset(const Job* job, uint32_t b, uint32_t h, uint32_t slice) {
  return (((size_t)b * job->padded_height + job->top + h) * job->slices + slice) * job->line_bytes;
}

static uint32_t before(uint32_t index) { return index > 0 ? index - 1 : 0; }
static uint32_t after(uint32_t index, uint32_t size) {
  return index + 1 < size ? index + 1 : index;
}
static uint8_t lower(uint8_t a, uint8_t b) { return a < b ? a : b; }
static uint8_t higher(uint8_t a, uint8_t b) { return a < b ? b : a; }
static uint8_t middle(uint8_t a, uint8_t b, uint8_t c) {
  return higher(lower(a, b), lower(higher(a, b), c));
}

/* The median of nine is the middle of: the columns' highest low, middle middle and lowest high. */
static void filter_line(const Job* job, const uint8_t* const lines[3], uint8_t* result) {
  for (uint32_t w = 0; w < job->width; ++w) {
    const uint32_t columns[3] = {before(w), w, after(w, job->width)};
    for (uint32_t d = 0; d < SLICE; ++d) {
      uint8_t low = 0, high = 255, middles[3];
      for (int i = 0; i < 3; ++i) {
        const size_t at = (size_t)(job->left + columns[i]) * SLICE + d;
        const uint8_t a = lines[0][at], b = lines[1][at], c = lines[2][at];
        low = higher(low, lower(lower(a, b), c));
        high = lower(high, higher(higher(a, b), c));
        middles[i] = middle(a, b, c);
      }
      const uint8_t median = middle(low, middle(middles[0], middles[1], middles[2]), high);
      result[(size_t)(job->left + w) * SLICE + d] = job->output_level[median];
    }
  }
}

static void work(void* handle, void* user_data) {
  Job* job = user_data;
  /* The host gives no thread a number, so each takes one. */
  const size_t thread = __sync_fetch_and_add(&job->next_thread, 1);
  const size_t share = 3 * job->line_bytes;
  uint8_t* vtcm = host->udoGetVtcmPtr(handle);
  const bool fits = vtcm != NULL && (thread + 1) * share <= host->udoGetVtcmSize(handle);

  const uint32_t count = job->batch * job->height * job->slices;
  for (uint32_t line; (line = __sync_fetch_and_add(&job->next_line, 1)) < count;) {
    const uint32_t slice = line % job->slices;
    const uint32_t h = line / job->slices % job->height;
    const uint32_t b = line / job->slices / job->height;
    const uint32_t rows[3] = {before(h), h, after(h, job->height)};
    const uint8_t* lines[3];
    for (int i = 0; i < 3; ++i) {
      lines[i] = job->input + line_offset(job, b, rows[i], slice);
      if (fits) {
        lines[i] = memcpy(vtcm + thread * share + i * job->line_bytes, lines[i], job->line_bytes);
      }
    }
    filter_line(job, lines, job->output + line_offset(job, b, h, slice));
  }
}

/* An operator must write its output in the range that the host has chosen. */
static void map_levels(SnpeUdo_TFQuantize_t from, SnpeUdo_TFQuantize_t to, uint8_t levels[256]) {
  for (int level = 0; level < 256; ++level) {
    const float real = from.minValue + (from.maxValue - from.minValue) * ((float)level / 255);
    const float mapped = (real - to.minValue) / (to.maxValue - to.minValue) * 255;
    levels[level] = (uint8_t)lrintf(fminf(fmaxf(mapped, 0), 255));
  }
}

SnpeUdo_ErrorType_t SnpeUdo_executeOp(SnpeUdo_Operation_t operation, bool blocking, uint32_t id,
                                      SnpeUdo_ExternalNotify_t notify) {
  (void)id, (void)notify;
  const SnpeUdo_TensorParam_t* input = operation->input;
  if (!blocking || input->dataType != SNPE_UDO_DATATYPE_FIXED_8) {
    return SNPE_UDO_UNSUPPORTED_FEATURE;
  }
  const uint32_t* size = input->currDimensions;
  uint32_t top, bottom, left, right, front, back;
  if (host->udoGetInputD32Paddings(operation->handle, 0, &top, &bottom, &left, &right, &front,
                                   &back) != 0 ||
      host->udoSetOutputD32ShapeSizePaddings(operation->handle, 0, size[0], size[1], top, bottom,
                                             size[2], left, right, size[3], front, back,
                                             SNPE_UDO_DATATYPE_FIXED_8) != 0) {
    return SNPE_UDO_INVALID_ARGUMENT;
  }
  Job job = {.input = input->tensorData,
             .output = operation->output->tensorData,
             .batch = size[0],
             .height = size[1],
             .width = size[2],
             .slices = (front + size[3] + back) / SLICE,
             .top = top,
             .left = left,
             .padded_height = top + size[1] + bottom,
             .line_bytes = (size_t)(left + size[2] + right) * SLICE};
  map_levels(input->quantizeParams.TFParams, operation->output->quantizeParams.TFParams,
             job.output_level);
  host->udoRunWorkerThreads(operation->handle, THREADS, work, &job);
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_getVersion(SnpeUdo_LibVersion_t** result) {
  static SnpeUdo_LibVersion_t version = {{1, 0, 0},
                                         {API_VERSION_MAJOR, API_VERSION_MINOR, API_VERSION_TEENY}};
  *result = &version;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_getImpInfo(SnpeUdo_ImpInfo_t** result) {
  static SnpeUdo_ImpInfo_t info = {SNPE_UDO_CORETYPE_DSP, "Median", "Median3x3", 1};
  *result = &info;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_initImplLibrary(void* infrastructure) {
  const SnpeUdo_DspGlobalInfrastructure_t* dsp = infrastructure;
  if (dsp->infraType != UDO_INFRA_HEXNN_V2) return SNPE_UDO_UNSUPPORTED_FEATURE;
  host = &dsp->hexNNv2Infra;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_terminateImplLibrary(void) { return SNPE_UDO_NO_ERROR; }

SnpeUdo_ErrorType_t SnpeUdo_queryOperation(SnpeUdo_String_t type, uint32_t count,
                                           const SnpeUdo_Param_t* parameters, uint32_t* input_count,
                                           SnpeUdo_QuantizationType_t** input_quantisations,
                                           SnpeUdo_HexNNTensorLayout_t** input_layouts,
                                           uint32_t* output_count,
                                           SnpeUdo_QuantizationType_t** output_quantisations,
                                           SnpeUdo_HexNNTensorLayout_t** output_layouts) {
  static SnpeUdo_QuantizationType_t quantisation = SNPE_UDO_QUANTIZATION_TF;
  static SnpeUdo_HexNNTensorLayout_t layout = SNPE_UDO_DSP_TENSOR_LAYOUT_D32;
  (void)parameters;
  if (strcmp(type, "Median3x3") != 0) return SNPE_UDO_WRONG_OPERATION;
  if (count != 0) return SNPE_UDO_WRONG_NUM_OF_PARAMS;
  *input_count = *output_count = 1;
  *input_quantisations = *output_quantisations = &quantisation;
  *input_layouts = *output_layouts = &layout;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_createOpFactory(SnpeUdo_CoreType_t core, void* graph,
                                            SnpeUdo_String_t type, uint32_t count,
                                            SnpeUdo_Param_t* parameters,
                                            SnpeUdo_OpFactory_t* result) {
  (void)graph, (void)type, (void)count, (void)parameters;
  *result = &the_factory;
  return core == SNPE_UDO_CORETYPE_DSP ? SNPE_UDO_NO_ERROR : SNPE_UDO_WRONG_CORE;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOpFactory(SnpeUdo_OpFactory_t factory) {
  (void)factory;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_createOperation(SnpeUdo_OpFactory_t factory, void* handle,
                                            uint32_t input_count, SnpeUdo_TensorParam_t* input,
                                            uint32_t output_count, SnpeUdo_TensorParam_t* output,
                                            SnpeUdo_Operation_t* result) {
  (void)factory;
  if (input_count != 1 || output_count != 1) return SNPE_UDO_INVALID_ARGUMENT;
  *result = host->udoMalloc(sizeof **result);
  if (*result == NULL) return SNPE_UDO_MEM_ALLOC_ERROR;
  **result = (struct _SnpeUdo_Operation_t){handle, input, output};
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOp(SnpeUdo_Operation_t operation) {
  host->udoFree(operation);
  return SNPE_UDO_NO_ERROR;
}
