/* Reading the arrays of a saved model, in the format of docs/saving.md. */
#ifndef CTS_ARCHIVE_H
#define CTS_ARCHIVE_H

#include "../cautious.h"

enum { CTS_FORMAT = 3 };

typedef struct {
    const uint8_t *bytes;
    size_t size;
} cts_archive;

uint32_t cts_checksum(const uint8_t *bytes, size_t size);

/* Check a whole file: its header, its checksum, and that its arrays fill it. */
cautious_status cts_check_archive(cts_archive file);

/* The rest take a checked file. */
uint32_t cts_format_of(cts_archive file);

/* Whether it holds a model of the Python class of this name. */
int cts_holds(cts_archive file, const char *kind);

/* The values of the array of this name and type, which may be unaligned, or NULL. *count is how
 * many it has. */
const uint8_t *cts_find_array(cts_archive file, const char *name, const char *type,
                              uint64_t *count);

/* The values of an array that has exactly `count`, or NULL. */
const uint8_t *cts_exact_array(cts_archive file, const char *name, const char *type,
                               uint64_t count);

/* Copy such an array. Returns whether there is one. */
int cts_copy_array(cts_archive file, const char *name, const char *type, uint64_t count, void *out);

#endif
