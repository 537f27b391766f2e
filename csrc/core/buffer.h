/* Memory that grows as it is needed, losing its contents. */
#ifndef CTS_BUFFER_H
#define CTS_BUFFER_H

#include <stdint.h>
#include <stdlib.h>

/* It starts as zeros, and its owner frees the data. */
typedef struct {
    void *data;
    size_t size;
} cts_buffer;

/* So many bytes from the start of a cache line, or NULL. */
static inline void *cts_reserve(cts_buffer *buffer, uint64_t size) {
    if (size >= buffer->size) {
        const uint64_t roomy = size + (size < 1 << 24 ? size : 1 << 24);
        free(buffer->data);
        buffer->data = roomy < SIZE_MAX - 64 ? malloc((size_t)roomy + 64) : NULL;
        buffer->size = buffer->data ? (size_t)roomy + 1 : 0;
    }
    return buffer->data ? (char *)buffer->data + ((0 - (uintptr_t)buffer->data) & 63) : NULL;
}

#endif
