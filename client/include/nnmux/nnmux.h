/* The C API of libnnmux, the client library of the nnmux inference daemon.
 *
 * Errors.   A call that can fail returns an nnmux_code, and nnmux_last_error() has its message.
 * Threads.  Any thread may make any call, and handles may be shared. A binding runs one request at
 *           a time, so threads that run at once need a binding each. Do not free a handle while
 *           another thread is inside a call on it.
 * Handles.  Free them in any order: each keeps alive what it was made from. Freeing null does
 *           nothing. The daemon frees all that a process holds when that process ends.
 * Restarts. When the daemon stops or dies, calls in flight fail with NNMUX_UNAVAILABLE. Handles
 *           stay valid: a later call reconnects, and restores what it uses. A run that needs a
 *           state which went with the daemon fails with NNMUX_STATE_LOST, until that is reset.
 * Fork.     A child of a process that has connected cannot use the library until it execs: its
 *           calls fail with NNMUX_FAILED_PRECONDITION and leave the parent's handles untouched.
 * Growth.   Options begin with their own size, and zero means the default for every field. Structs
 *           that the library hands out by pointer may gain fields at their end.
 */
#ifndef NNMUX_NNMUX_H_
#define NNMUX_NNMUX_H_

#include "buffer.h"
#include "frame.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". */
NNMUX_API const char* nnmux_version(void);
/* The message of this thread's last failed call, valid until its next one fails. */
NNMUX_API const char* nnmux_last_error(void);
/* NumPy's spelling, such as "float32". */
NNMUX_API const char* nnmux_type_name(nnmux_type type);
/* Bytes per element, or 0 for a type that tensors cannot hold. */
NNMUX_API size_t nnmux_type_size(nnmux_type type);
NNMUX_API void nnmux_free_string(char* text);

/* ---- Connecting ---- */

#define NNMUX_SYSTEM_SOCKET "/run/nnmux/nnmux.sock"

/* `address` is the path of the daemon's socket, or "[tls://]HOST:PORT[,HOST:PORT]...". Null or
 * empty means the environment variable NNMUX_ADDRESS, or else NNMUX_SYSTEM_SOCKET.
 *
 * Over the network every call works as described here, but tensors are copied into messages. The
 * credentials are in NNMUX_TOKEN or NNMUX_TOKEN_FILE, NNMUX_TLS_CA, NNMUX_TLS_CERT, NNMUX_TLS_KEY
 * and NNMUX_TLS_NAME, any of which turns TLS on. */
NNMUX_API nnmux_code nnmux_connect(const char* address, nnmux_client** client);

typedef struct nnmux_connect_options {
  size_t struct_size; /* sizeof(nnmux_connect_options) */
  /* How long a call that finds the daemon gone waits for the next, before it fails with
   * NNMUX_UNAVAILABLE. 2000 by default. It does not limit the restoring of models. */
  int32_t reconnect_timeout_ms;
  /* If non-zero, every call fails with NNMUX_UNAVAILABLE once the daemon has gone, and the library
   * keeps no copy of models' files. */
  int32_t never_reconnect;
} nnmux_connect_options;

/* The same, with options, which may be null. */
NNMUX_API nnmux_code nnmux_connect_with(const char* address, const nnmux_connect_options* options,
                                        nnmux_client** client);
/* The connection closes once the handles made from it are freed too. */
NNMUX_API void nnmux_disconnect(nnmux_client* client);

/* The daemon's state as a JSON object. Only an administrator sees what other tenants hold. Free
 * it with nnmux_free_string(). */
NNMUX_API nnmux_code nnmux_status(nnmux_client* client, char** json);

/* The same for the daemon's metrics, in Prometheus's text format. */
NNMUX_API nnmux_code nnmux_metrics(nnmux_client* client, char** text);
/* The same for a timeline of the next `milliseconds`, in the JSON trace format that Perfetto opens.
 */
NNMUX_API nnmux_code nnmux_trace(nnmux_client* client, uint32_t milliseconds, char** json);
/* The same for the result of an action on the named models: "list", "show", "reload", "pin",
 * "unpin", "suspend", or "set" and then a line of KEY=VALUE for each change. All but the first two
 * need a connection to the administration socket. `name` may be null for all, where the action
 * allows that. */
NNMUX_API nnmux_code nnmux_manage_models(nnmux_client* client, const char* action, const char* name,
                                         char** json);

typedef struct nnmux_plugin_file {
  const char* name; /* With no folder. One that ends in ".toml" has the plugin's settings. */
  const void* bytes;
  size_t size;
} nnmux_plugin_file;

typedef struct nnmux_plugin_upload {
  size_t struct_size; /* sizeof(nnmux_plugin_upload) */
  const nnmux_plugin_file* files;
  size_t file_count;
  /* "rknn" or "snpe" stores it unopened, for that vendor's runtime. May be null. */
  const char* runtime;
  /* Non-zero if its operators take the place of built-in ones and of other plugins'. */
  int32_t overrides;
} nnmux_plugin_upload;

/* The same for an action on the operator plugins: "list", "show", "check", "add" or "remove". All
 * but the first two need a connection to the administration socket. `name` is null for "list" and
 * "check", and `upload` for all but "add". */
NNMUX_API nnmux_code nnmux_manage_ops(nnmux_client* client, const char* action, const char* name,
                                      const nnmux_plugin_upload* upload, char** json);

/* ---- Models ---- */

typedef struct nnmux_load_options {
  size_t struct_size; /* sizeof(nnmux_load_options) */
  /* "auto" (the default), "cpu", or a list in order of preference, such as "cpu,auto". */
  const char* device;
  /* What nnmux_status() calls the model. The default is its file's name. */
  const char* label;
} nnmux_load_options;

/* Each loads an ONNX or TFLite model; `options` may be null. Clients that load the same bytes share
 * one compiled model. ONNX external weights are read only from inside the file's folder. */
NNMUX_API nnmux_code nnmux_load_file(nnmux_client* client, const char* path,
                                     const nnmux_load_options* options, nnmux_model** model);
NNMUX_API nnmux_code nnmux_load_bytes(nnmux_client* client, const void* bytes, size_t size,
                                      const nnmux_load_options* options, nnmux_model** model);
/* `name` is that of a file in the daemon's --models folder, without the extension. */
NNMUX_API nnmux_code nnmux_load_named(nnmux_client* client, const char* name,
                                      const nnmux_load_options* options, nnmux_model** model);
NNMUX_API void nnmux_unload(nnmux_model* model);

/* An input or output as the model declares it. Its rank, or any extent, may be NNMUX_UNKNOWN. */
typedef struct nnmux_port {
  const char* name;
  nnmux_type type;
  nnmux_shape shape;
  const char* dim_names[NNMUX_MAX_RANK]; /* Such as "batch", or "". Never null. */
  /* real = scale * (stored - zero_point). A scale of 0 means that the model states none. */
  float scale;
  int32_t zero_point;
} nnmux_port;

typedef struct nnmux_model_info {
  const char* format; /* "onnx", "tflite", "rknn", "dlc" or "nnstreamer" */
  const char* device; /* Where it runs, such as "cpu". */
  const char* digest; /* Equal for loads that share one compiled model. */
  uint64_t weight_bytes;
  size_t input_count;
  const nnmux_port* const* inputs;
  size_t output_count;
  const nnmux_port* const* outputs;
  size_t metadata_count;
  const char* const* metadata_keys;
  const char* const* metadata_values;
} nnmux_model_info;

/* Valid until the model is unloaded. */
NNMUX_API const nnmux_model_info* nnmux_describe(const nnmux_model* model);

/* ---- Streams ---- */

/* An output that the daemon feeds back to an input, for the stream's next run. The state starts as
 * zeros, or as the input's zero point. Neither port is then given, bound or counted by the client.
 */
typedef struct nnmux_feedback {
  const char* output;
  const char* input;
  const nnmux_shape* shape; /* May be null if the model fixes the input's. */
} nnmux_feedback;

typedef struct nnmux_stream_options {
  size_t struct_size;      /* sizeof(nnmux_stream_options) */
  nnmux_priority priority; /* For its runs that name none. */
  /* If non-zero, a new frame replaces those that have not started, which end with NNMUX_DROPPED. */
  int32_t newest_wins;
  /* The time between frames. A realtime stream that has one is promised its share of the device.
   * Its first nnmux_bind() or nnmux_infer_with() measures a frame, on a copy of the inputs as they
   * are then, and fails with NNMUX_RESOURCE_EXHAUSTED if it does not fit. All its frames must be
   * realtime and have the same shapes. */
  int64_t period_ns;
  /* How many frames may wait behind the current one; 16 by default. One more ends at once, with
   * NNMUX_RESOURCE_EXHAUSTED. */
  size_t queue_limit;
  const nnmux_feedback* feedback;
  size_t feedback_count;
} nnmux_stream_options;

/* The runs of a stream go one at a time, in the order submitted, and share its state. A run that
 * fails, is cancelled or is dropped leaves the state as it was. `options` may be null.
 *
 * A model's own state (TFLite's variable tensors) is part of each stream's. Outside a stream, each
 * binding has a copy of its own, and so has the model handle for the calls that run in one call. */
NNMUX_API nnmux_code nnmux_stream_open(nnmux_model* model, const nnmux_stream_options* options,
                                       nnmux_stream** stream);
/* The stream, and the share that it was promised, last until its bindings are freed too. */
NNMUX_API void nnmux_stream_close(nnmux_stream* stream);
/* Runs that start after this begin from the initial state. It ends NNMUX_STATE_LOST. */
NNMUX_API nnmux_code nnmux_stream_reset(nnmux_stream* stream);
/* The same for the model handle's own copy of the state, if it has one. */
NNMUX_API nnmux_code nnmux_model_reset(nnmux_model* model);

typedef struct nnmux_stream_stats {
  size_t struct_size; /* sizeof(nnmux_stream_stats), set by the caller. */
  uint64_t frames;    /* That have ended, in whatever way. */
  uint64_t dropped;
  uint64_t missed;
  int64_t reserved_ns; /* The device time that it is promised in each period. */
} nnmux_stream_stats;

/* They count from zero again after the daemon restarts. */
NNMUX_API nnmux_code nnmux_stream_get_stats(nnmux_stream* stream, nnmux_stream_stats* stats);

/* ---- Running in one call ---- */

/* Wherever a call takes a list of inputs or outputs, entries with a name go to the port of that
 * name, and the others fill the remaining ports in the model's order. */
typedef struct nnmux_tensor {
  const char* name; /* May be null. */
  nnmux_type type;  /* NNMUX_ANY_TYPE stands for the model's. */
  nnmux_shape shape;
  const void* data;
  size_t size; /* In bytes: exactly what the type and shape need, or at least what a frame or
                * strides reach. */
} nnmux_tensor;

/* Copies the inputs to shared memory that the model handle owns and grows, runs, and copies the
 * outputs to a new result. */
NNMUX_API nnmux_code nnmux_infer(nnmux_model* model, const nnmux_tensor* inputs, size_t input_count,
                                 nnmux_result** result);
/* The same, with the tensors inside gRPC messages. Slower; it uses no shared memory. */
NNMUX_API nnmux_code nnmux_infer_inline(nnmux_model* model, const nnmux_tensor* inputs,
                                        size_t input_count, nnmux_result** result);

typedef struct nnmux_infer_options {
  size_t struct_size; /* sizeof(nnmux_infer_options) */
  nnmux_priority priority;
  /* Counted from when the daemon takes the run. Past it, the run is stopped, queued or running, and
   * ends with NNMUX_DEADLINE_MISSED. 0 for none. */
  int64_t deadline_ns;
  nnmux_stream* stream; /* Null, or one opened on the same model handle. */
  /* Each is null, or has an entry for each of the inputs as they are given, which may be null too.
   * A frame makes that input a picture for the daemon to convert. Strides are the bytes from one
   * element to the next, along each axis of the input's shape. */
  const nnmux_frame* const* frames;
  const int64_t* const* input_strides;
} nnmux_infer_options;

/* The two above, with options, which may be null. */
NNMUX_API nnmux_code nnmux_infer_with(nnmux_model* model, const nnmux_tensor* inputs,
                                      size_t input_count, const nnmux_infer_options* options,
                                      nnmux_result** result);
NNMUX_API nnmux_code nnmux_infer_inline_with(nnmux_model* model, const nnmux_tensor* inputs,
                                             size_t input_count, const nnmux_infer_options* options,
                                             nnmux_result** result);

NNMUX_API size_t nnmux_result_count(const nnmux_result* result);
/* In the model's order, or null past the last. Valid until the result is freed. */
NNMUX_API const nnmux_tensor* nnmux_result_output(const nnmux_result* result, size_t index);
NNMUX_API nnmux_times nnmux_result_times(const nnmux_result* result);
/* For the frame at position `input` of the list that was given. */
NNMUX_API nnmux_code nnmux_result_mapping(const nnmux_result* result, size_t input,
                                          nnmux_mapping* mapping);
NNMUX_API void nnmux_result_free(nnmux_result* result);

/* Runs the model `runs` times (0 means a default) and gives its plan, with each step's least time,
 * as a JSON object. Free it with nnmux_free_string(). */
NNMUX_API nnmux_code nnmux_explain(nnmux_model* model, const nnmux_tensor* inputs,
                                   size_t input_count, uint32_t runs, char** json);
/* The same, with the frames and strides of `options`. Its other fields are ignored. */
NNMUX_API nnmux_code nnmux_explain_with(nnmux_model* model, const nnmux_tensor* inputs,
                                        size_t input_count, const nnmux_infer_options* options,
                                        uint32_t runs, char** json);

/* ---- Running without copies ---- */

/* The output shapes that follow from these input shapes, both in the model's order. An output whose
 * shape depends on the data gets the rank NNMUX_UNKNOWN. */
NNMUX_API nnmux_code nnmux_output_shapes(nnmux_model* model, const nnmux_shape* input_shapes,
                                         size_t input_count, nnmux_shape* output_shapes,
                                         size_t output_count);

/* Where a tensor lies. `offset` is a multiple of the element size, and `size` is the room there, at
 * least what the tensor needs. An output may overlap neither an input nor another output. */
typedef struct nnmux_region {
  const char* name;  /* May be null. */
  nnmux_type type;   /* NNMUX_ANY_TYPE stands for the model's. */
  nnmux_shape shape; /* Ignored for an output, but that its rank counts its strides. */
  nnmux_buffer* buffer;
  size_t offset;
  size_t size;
} nnmux_region;

typedef struct nnmux_bind_options {
  size_t struct_size; /* sizeof(nnmux_bind_options) */
  /* As in nnmux_infer_options, for each run. A realtime binding keeps its working memory. */
  nnmux_priority priority;
  int64_t deadline_ns;
  nnmux_stream* stream;
  const nnmux_frame* const* frames;
  const int64_t* const* input_strides;
  const int64_t* const* output_strides; /* Likewise, for the outputs as they are given. */
} nnmux_bind_options;

/* Gives every input and output of a model its place, once, so that a run copies and allocates
 * nothing. `options` may be null. */
NNMUX_API nnmux_code nnmux_bind(nnmux_model* model, const nnmux_region* inputs, size_t input_count,
                                const nnmux_region* outputs, size_t output_count,
                                const nnmux_bind_options* options, nnmux_binding** binding);
/* Cancels a submitted run, and returns once the daemon has stopped using the buffers for it. */
NNMUX_API void nnmux_unbind(nnmux_binding* binding);

/* Runs the model and waits. After NNMUX_OUTPUT_TOO_SMALL, nnmux_binding_output() says what each
 * output needs. */
NNMUX_API nnmux_code nnmux_run(nnmux_binding* binding);

/* Starts a run and returns. Its result must be collected by nnmux_wait() before the next. */
NNMUX_API nnmux_code nnmux_submit(nnmux_binding* binding);

#define NNMUX_NO_DEADLINE INT64_MAX

typedef struct nnmux_run_options {
  size_t struct_size;  /* sizeof(nnmux_run_options) */
  int64_t deadline_ns; /* In place of the binding's, for this run. May be NNMUX_NO_DEADLINE. */
  /* The run waits for these two, and for its dma-bufs' implicit fences, holding no thread or
   * device. Past its deadline, or 5 s if it has none, a fence ends it with NNMUX_DEADLINE_MISSED.
   *
   * Null, or points at a sync_file, which the caller keeps. */
  const int* fence;
  /* Null, or another binding of the same client. The run starts when that binding's latest run has
   * succeeded, and fails if it fails. */
  nnmux_binding* after;
} nnmux_run_options;

/* The two above, with options, which may be null. */
NNMUX_API nnmux_code nnmux_run_with(nnmux_binding* binding, const nnmux_run_options* options);
NNMUX_API nnmux_code nnmux_submit_with(nnmux_binding* binding, const nnmux_run_options* options);

/* Stops the binding's current run, if it has one, and never a later one. The run then ends with
 * NNMUX_CANCELLED, unless it finishes first, and is collected as usual. It may be called while
 * another thread is inside nnmux_run() or nnmux_wait(). */
NNMUX_API nnmux_code nnmux_cancel(nnmux_binding* binding);

/* Returns the result of the submitted run, or NNMUX_TIMED_OUT if it is still running after
 * `timeout_ms`. 0 only polls, and -1 waits without limit. */
NNMUX_API nnmux_code nnmux_wait(nnmux_binding* binding, int timeout_ms);
/* An fd for poll() or epoll that is readable whenever nnmux_wait() has a result: a submitted run
 * has finished, or the daemon has gone. It stays the same across restarts, and so do registrations
 * of it. It is the binding's: do not read or close it. */
NNMUX_API nnmux_code nnmux_binding_fd(nnmux_binding* binding, int* fd);

/* The shape and byte size of output `index`, in the model's order. If they depend on the data, they
 * are the last run's, and the rank is NNMUX_UNKNOWN before the first. Either pointer may be null.
 */
NNMUX_API nnmux_code nnmux_binding_output(const nnmux_binding* binding, size_t index,
                                          nnmux_shape* shape, size_t* size);

/* For the frame at position `input` of the list that was bound. */
NNMUX_API nnmux_code nnmux_binding_mapping(const nnmux_binding* binding, size_t input,
                                           nnmux_mapping* mapping);

/* Resets the binding's stream. Outside a stream, it resets the binding's own copy of the model's
 * state, if it has one, and the binding must be idle. */
NNMUX_API nnmux_code nnmux_binding_reset(nnmux_binding* binding);

/* Those of the last finished run, or zeros. */
NNMUX_API nnmux_times nnmux_binding_times(const nnmux_binding* binding);

#ifdef __cplusplus
}
#endif

#endif /* NNMUX_NNMUX_H_ */
