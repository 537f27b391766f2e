/* A copy of a fuzzer's input, to be freed, with the size and checksum that a saved model needs. */
#include <stdlib.h>
#include <string.h>

#include "core/archive.h"

static uint8_t *mended(const uint8_t *data, size_t size) {
    uint8_t *bytes = memcpy(malloc(size), data, size);
    if (size >= 28) {
        const uint64_t whole = size;
        memcpy(bytes + 16, &whole, sizeof whole);
        const uint32_t checksum = cts_checksum(bytes, size - 4);
        memcpy(bytes + size - 4, &checksum, sizeof checksum);
    }
    return bytes;
}
