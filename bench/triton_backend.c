// The least that a backend of Triton's can do, for bench/triton.py: it answers with the first 16
// bytes of its input. The server provides these functions, each of which returns null or an error.
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

void* TRITONBACKEND_RequestInputByIndex(void* request, uint32_t index, void** input);
void* TRITONBACKEND_InputBuffer(void* input, uint32_t index, const void** data, uint64_t* size,
                                int* memory, int64_t* device);
void* TRITONBACKEND_ResponseNew(void** response, void* request);
void* TRITONBACKEND_ResponseOutput(void* response, void** output, const char* name, int type,
                                   const int64_t* shape, uint32_t rank);
void* TRITONBACKEND_OutputBuffer(void* output, void** data, uint64_t size, int* memory,
                                 int64_t* device);
void* TRITONBACKEND_ResponseSend(void* response, uint32_t flags, void* error);
void* TRITONBACKEND_ModelInstanceReportStatistics(void* instance, void* request, bool success,
                                                  uint64_t start, uint64_t compute_start,
                                                  uint64_t compute_end, uint64_t end);
void* TRITONBACKEND_RequestRelease(void* request, uint32_t flags);

enum { kAnswerBytes = 16, kUint8 = 2, kCpuMemory = 0, kFinal = 1, kReleaseAll = 1 };

static void* Answer(void* request, void* response) {
  const int64_t shape = kAnswerBytes;
  void* input = NULL;
  void* output = NULL;
  void* answer = NULL;
  int memory = kCpuMemory;
  int64_t device = 0;
  void* error = TRITONBACKEND_RequestInputByIndex(request, 0, &input);
  if (!error) error = TRITONBACKEND_ResponseOutput(response, &output, "y", kUint8, &shape, 1);
  if (!error) error = TRITONBACKEND_OutputBuffer(output, &answer, kAnswerBytes, &memory, &device);
  // An input may come in several pieces.
  for (uint32_t piece = 0, done = 0; !error && done < kAnswerBytes; ++piece) {
    const void* data = NULL;
    uint64_t size = 0;
    error = TRITONBACKEND_InputBuffer(input, piece, &data, &size, &memory, &device);
    if (size > kAnswerBytes - done) size = kAnswerBytes - done;
    if (!error) memcpy((char*)answer + done, data, size);
    done += size;
  }
  return error;
}

__attribute__((visibility("default"))) void* TRITONBACKEND_ModelInstanceExecute(void* instance,
                                                                                void** requests,
                                                                                uint32_t count) {
  for (uint32_t index = 0; index < count; ++index) {
    void* response = NULL;
    void* error = TRITONBACKEND_ResponseNew(&response, requests[index]);
    if (error) return error;
    error = Answer(requests[index], response);
    TRITONBACKEND_ModelInstanceReportStatistics(instance, requests[index], !error, 0, 0, 0, 0);
    TRITONBACKEND_ResponseSend(response, kFinal, error);
    TRITONBACKEND_RequestRelease(requests[index], kReleaseAll);
  }
  return NULL;
}
