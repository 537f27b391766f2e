/* Threads that score with one model, for ThreadSanitizer: test_threads FOLDER_OF_SAVED_MODELS */
#include <pthread.h>

#include "checks.h"

enum { N_THREADS = 8, N_TEXTS = 400, MOST_CLASSES = 300 };

typedef struct {
    const cautious_text *model;
    cautious_text_decision decisions[N_TEXTS];
    double probabilities[N_TEXTS][MOST_CLASSES];
} job;

static void *score_all(void *argument) {
    job *const work = argument;
    const char *const words[] = {"red", "green", "blue", "caf\xC3\xA9", "unheard"};
    for (int i = 0; i < N_TEXTS; i++) {
        char text[99];
        const int size =
            snprintf(text, sizeof text, "%s thing%d part%d", words[i % 5], i % 7, i % 11);
        OK(cautious_text_score(work->model, text, (size_t)size, work->decisions + i,
                               work->probabilities[i]));
    }
    return NULL;
}

static void test_model(const char *folder, const char *name) {
    static job jobs[N_THREADS + 1];
    pthread_t threads[N_THREADS];
    cautious_text *model;
    size_t size;
    const uint8_t *const saved = read_file(folder, name, &size);
    OK(cautious_text_load(saved, size, cautious_detect_simd(), &model));
    for (int t = 0; t <= N_THREADS; t++) jobs[t].model = model;
    for (int t = 0; t < N_THREADS; t++)
        CHECK(!pthread_create(threads + t, NULL, score_all, jobs + t));
    for (int t = 0; t < N_THREADS; t++) CHECK(!pthread_join(threads[t], NULL));
    const job *const alone = jobs + N_THREADS;
    score_all(jobs + N_THREADS);
    for (int t = 0; t < N_THREADS; t++) {
        CHECK(!memcmp(jobs[t].probabilities, alone->probabilities, sizeof alone->probabilities));
        for (int i = 0; i < N_TEXTS; i++)
            CHECK(jobs[t].decisions[i].reason == alone->decisions[i].reason);
    }
    cautious_text_free(model);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    test_model(argv[1], "format-2/TextClassifier");
    test_model(argv[1], "format-2/TextClassifier-lists");
    printf("passed, with %d threads\n", N_THREADS);
    return 0;
}
