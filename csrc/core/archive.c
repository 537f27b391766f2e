#include "archive.h"

#include <string.h>

enum { HEADER = 24, ENTRY = 64, CHECKSUM = 4 };

static uint64_t little_endian(const uint8_t *bytes, int n) {
    uint64_t value = 0;
    while (n--) value = value << 8 | bytes[n];
    return value;
}

uint32_t cts_checksum(const uint8_t *bytes, size_t size) {
    uint32_t table[256];
    uint32_t sum = UINT32_MAX;
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? UINT32_C(0xEDB88320) : 0);
    }
    for (size_t i = 0; i < size; i++) sum = table[(sum ^ bytes[i]) & 0xFF] ^ sum >> 8;
    return ~sum;
}

/* The bytes of the array at `entry`, with its header and padding, or 0 if some are missing. */
static size_t extent(const uint8_t *entry, size_t left, uint64_t *count) {
    if (left < ENTRY) return 0;
    const uint64_t width = (uint64_t)(entry[33] - '0');
    const uint64_t room = left - ENTRY;
    const uint64_t n_dimensions = little_endian(entry + 36, 4);
    if (width < 1 || width > 8 || n_dimensions > 3) return 0;
    *count = 1;
    for (uint64_t i = 0; i < n_dimensions; i++) {
        const uint64_t length = little_endian(entry + 40 + 8 * i, 8);
        if (length && *count > room / length) return 0;
        *count *= length;
    }
    if (*count > room / width) return 0;
    const uint64_t padded = (*count * width + 7) / 8 * 8;
    return padded <= room ? (size_t)padded + ENTRY : 0;
}

uint32_t cts_format_of(cts_archive file) { return (uint32_t)little_endian(file.bytes + 8, 4); }

cautious_status cts_check_archive(cts_archive file) {
    const uint8_t *const bytes = file.bytes;
    const size_t size = file.size;
    if (size < HEADER + CHECKSUM || memcmp(bytes, "CAUTIOUS", 8)) return CAUTIOUS_BAD_FILE;
    if (cts_format_of(file) > CTS_FORMAT) return CAUTIOUS_NEWER_FILE;
    const size_t end = size - CHECKSUM;
    if (cts_format_of(file) < 1 || little_endian(bytes + 16, 8) != size ||
        little_endian(bytes + end, CHECKSUM) != cts_checksum(bytes, end))
        return CAUTIOUS_BAD_FILE;
    uint64_t count;
    uint64_t n_arrays = 0;
    for (size_t at = HEADER, step; at < end; at += step, n_arrays++)
        if (!(step = extent(bytes + at, end - at, &count))) return CAUTIOUS_BAD_FILE;
    return n_arrays == little_endian(bytes + 12, 4) ? CAUTIOUS_OK : CAUTIOUS_BAD_FILE;
}

const uint8_t *cts_find_array(cts_archive file, const char *name, const char *type,
                              uint64_t *count) {
    for (size_t at = HEADER, end = file.size - CHECKSUM; at < end;) {
        const uint8_t *const entry = file.bytes + at;
        at += extent(entry, end - at, count);
        if (!memcmp(entry, name, strlen(name) + 1) && !memcmp(entry + 32, type, 3))
            return entry + ENTRY;
    }
    return NULL;
}

const uint8_t *cts_exact_array(cts_archive file, const char *name, const char *type,
                               uint64_t count) {
    uint64_t actual;
    const uint8_t *const values = cts_find_array(file, name, type, &actual);
    return values && actual == count ? values : NULL;
}

int cts_copy_array(cts_archive file, const char *name, const char *type, uint64_t count,
                   void *out) {
    const uint8_t *const values = cts_exact_array(file, name, type, count);
    if (values) memcpy(out, values, (size_t)count * (size_t)(type[1] - '0'));
    return values != NULL;
}

int cts_holds(cts_archive file, const char *kind) {
    const uint8_t *const stored = cts_exact_array(file, "kind", "u1", strlen(kind));
    return stored && !memcmp(stored, kind, strlen(kind));
}
