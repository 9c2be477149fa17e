/* Memory that a client shares with the daemon. Include nnmux.h. */
#ifndef NNMUX_BUFFER_H_
#define NNMUX_BUFFER_H_

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A zero-filled, page-aligned memfd: the cheapest buffer for data that only CPUs touch. */
NNMUX_API nnmux_code nnmux_buffer_create(nnmux_client* client, size_t size, nnmux_buffer** buffer);

typedef int32_t nnmux_allocator;
enum {
  NNMUX_BEST_ALLOCATOR = 0, /* The first of the others that the daemon can use. */
  NNMUX_DMA_HEAP = 1,
  NNMUX_UDMABUF = 2,
  NNMUX_DRM = 3,
  NNMUX_MEMFD = 4 /* Not a dma-buf. */
};

/* A zero-filled dma-buf of at least `size` bytes, which a camera, decoder or GPU can import. The
 * daemon allocates it, so the caller needs access to no device. Naming an allocator that the daemon
 * lacks fails with NNMUX_UNSUPPORTED. */
NNMUX_API nnmux_code nnmux_buffer_allocate(nnmux_client* client, size_t size,
                                           nnmux_allocator allocator, nnmux_buffer** buffer);

/* Shares the whole of anyone's dma-buf, or of a memfd that is sealed with F_SEAL_SHRINK. One that
 * is read-only can hold only inputs. The caller keeps `fd`. */
NNMUX_API nnmux_code nnmux_buffer_import(nnmux_client* client, int fd, nnmux_buffer** buffer);

NNMUX_API void nnmux_buffer_free(nnmux_buffer* buffer);

/* None of these changes while the buffer lives, whatever becomes of the daemon. */
NNMUX_API void* nnmux_buffer_data(const nnmux_buffer* buffer);
NNMUX_API size_t nnmux_buffer_size(const nnmux_buffer* buffer);
/* It is the buffer's: do not close it. */
NNMUX_API int nnmux_buffer_fd(const nnmux_buffer* buffer);
NNMUX_API int nnmux_buffer_is_dma_buf(const nnmux_buffer* buffer);
NNMUX_API int nnmux_buffer_is_writable(const nnmux_buffer* buffer);

typedef int32_t nnmux_access;
enum { NNMUX_READ = 1, NNMUX_WRITE = 2, NNMUX_READ_WRITE = 3 };

/* Call these, with the same `access`, around each use of a dma-buf's data, to keep the CPU's caches
 * coherent with devices. Beginning waits for devices that are still at work on the buffer. They
 * keep no one else out, and cost nothing for a memfd. */
NNMUX_API nnmux_code nnmux_buffer_begin_access(nnmux_buffer* buffer, nnmux_access access);
NNMUX_API nnmux_code nnmux_buffer_end_access(nnmux_buffer* buffer, nnmux_access access);

#ifdef __cplusplus
}
#endif

#endif /* NNMUX_BUFFER_H_ */
