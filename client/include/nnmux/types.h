/* The codes, element types, shapes and handles of the C API. Include nnmux.h. */
#ifndef NNMUX_TYPES_H_
#define NNMUX_TYPES_H_

#include <stddef.h>
#include <stdint.h>

#define NNMUX_API __attribute__((visibility("default")))

/* The numbers are gRPC's status codes, and others of those may appear. */
typedef int32_t nnmux_code;
enum {
  NNMUX_OK = 0,
  NNMUX_CANCELLED = 1,
  NNMUX_INVALID_ARGUMENT = 3,
  NNMUX_TIMED_OUT = 4, /* Only from nnmux_wait(): the run goes on. */
  NNMUX_NOT_FOUND = 5,
  NNMUX_PERMISSION_DENIED = 7,
  NNMUX_RESOURCE_EXHAUSTED = 8, /* Past one of the daemon's limits. */
  NNMUX_FAILED_PRECONDITION = 9,
  NNMUX_DROPPED = 10, /* A newer frame of the stream took this one's place. */
  NNMUX_OUTPUT_TOO_SMALL = 11,
  NNMUX_UNSUPPORTED = 12, /* Valid, but not something that nnmux runs. */
  NNMUX_INTERNAL = 13,
  NNMUX_UNAVAILABLE = 14, /* No daemon, or it is stopping or has gone. Try the call again. */
  NNMUX_STATE_LOST = 15,  /* A stream's state went with the daemon. Reset it. */
  NNMUX_UNAUTHENTICATED = 16,
  NNMUX_DEADLINE_MISSED = 100 /* The run was stopped at its deadline. Not one of gRPC's. */
};

/* The numbers are those of ONNX's TensorProto.DataType. */
typedef int32_t nnmux_type;
enum {
  NNMUX_ANY_TYPE = 0,
  NNMUX_FLOAT32 = 1,
  NNMUX_UINT8 = 2,
  NNMUX_INT8 = 3,
  NNMUX_UINT16 = 4,
  NNMUX_INT16 = 5,
  NNMUX_INT32 = 6,
  NNMUX_INT64 = 7,
  NNMUX_BOOL = 9,
  NNMUX_FLOAT16 = 10,
  NNMUX_FLOAT64 = 11,
  NNMUX_UINT32 = 12,
  NNMUX_UINT64 = 13,
  NNMUX_BFLOAT16 = 16
};

/* The scheduling classes. The default is the stream's, or else what the daemon gives this client,
 * usually normal. Asking for more than it allows fails with NNMUX_PERMISSION_DENIED. */
typedef int32_t nnmux_priority;
enum { NNMUX_DEFAULT_PRIORITY = 0, NNMUX_REALTIME = 1, NNMUX_NORMAL = 2, NNMUX_BACKGROUND = 3 };

#define NNMUX_MAX_RANK 16
/* A rank or an extent that is not known yet. */
#define NNMUX_UNKNOWN (-1)

/* Tensors are dense and row-major, in the machine's byte order. A scalar has rank 0. */
typedef struct nnmux_shape {
  int32_t rank;
  int64_t dims[NNMUX_MAX_RANK];
} nnmux_shape;

typedef struct nnmux_client nnmux_client;
typedef struct nnmux_model nnmux_model;
typedef struct nnmux_result nnmux_result;
typedef struct nnmux_buffer nnmux_buffer;
typedef struct nnmux_binding nnmux_binding;
typedef struct nnmux_stream nnmux_stream;

/* How a run's time was spent, in nanoseconds. Queue, compute and overhead add up to the call. */
typedef struct nnmux_times {
  /* On the daemon's CLOCK_MONOTONIC. */
  int64_t submitted_ns; /* When the daemon took the request. */
  int64_t started_ns;
  int64_t finished_ns;
  int64_t queue_ns;    /* Waiting in the daemon, before it started or while it was preempted. */
  int64_t compute_ns;  /* With at least one core working on it. */
  int64_t overhead_ns; /* The rest, but for the time that a result lay waiting for nnmux_wait(). */
  int64_t device_ns;   /* The compute time, summed over the cores. */
  int32_t missed;      /* 1 if it ended after its deadline, or took longer than its period. */
} nnmux_times;

#endif /* NNMUX_TYPES_H_ */
