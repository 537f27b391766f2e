/* The code for AVX-512. It needs no flag, and is empty on another architecture. */
#include "graph/bayes_avx512.c"
#include "graph/neighbors_avx512.c"
#include "stream/divergence_avx512.c"
#include "stream/screen_avx512.c"
#include "text/pieces_avx512.c"
#include "text/terms_avx512.c"
#include "text/words_avx512.c"
