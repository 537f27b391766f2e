#include "../cautious.h"

int32_t cautious_version(void) { return CAUTIOUS_VERSION; }

const char *cautious_status_message(cautious_status status) {
    switch (status) {
        case CAUTIOUS_OK: return "no error";
        case CAUTIOUS_BAD_ARGUMENT: return "a size, count or setting is out of range";
        case CAUTIOUS_BAD_INDEX:
            return "an index or label is out of range, out of order or repeated";
        case CAUTIOUS_NO_MEMORY: return "out of memory";
        case CAUTIOUS_TOO_LARGE:
            return "a model holds at most 65,536 classes and 16 GiB, and a text 32 MiB";
        case CAUTIOUS_BAD_FILE:
            return "the bytes are cut short, altered, or not a saved model of this kind";
        case CAUTIOUS_NEWER_FILE: return "the model was saved in a newer format";
        case CAUTIOUS_OLDER_FILE:
            return "the model was saved in an older format; load it in Python and save it again";
        case CAUTIOUS_UNSUPPORTED:
            return "only Python can run this model: C serves a TextClassifier that has learned "
                   "plain texts and has no encoder";
        case CAUTIOUS_OLDER_TOKENIZER:
            return "the model has tokenizer 1, with which C reads only ASCII; fit it anew";
    }
    return "unknown status";
}
