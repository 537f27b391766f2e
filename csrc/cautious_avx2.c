/* The code for AVX2. It needs no flag, and is empty on another architecture. */
#include "graph/bayes_avx2.c"
#include "graph/neighbors_avx2.c"
#include "stream/divergence_avx2.c"
#include "stream/screen_avx2.c"
#include "text/pieces_avx2.c"
#include "text/terms_avx2.c"
#include "text/words_avx2.c"
