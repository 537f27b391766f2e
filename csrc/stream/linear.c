#include "linear.h"

#include <math.h>

void cts_add_dot(const cts_table *table, int32_t plane, const cts_words *words, double factor,
                 double *restrict scores) {
    const int64_t offset = (int64_t)plane * table->stride;
    const int32_t n_classes = table->n_classes;
    for (int64_t i = 0; i < words->n; i++) {
        const double *weights = cts_row(table, words->rows[i]) + offset;
        const double x = factor * words->values[i];
        for (int32_t k = 0; k < n_classes; k += CTS_LINE)
            CTS_FETCH(table, words, i + CTS_AHEAD, offset + k);
        for (int32_t k = 0; k < n_classes; k++) scores[k] += x * weights[k];
    }
}

static inline double variance(const cts_linear *model, const cts_table *table, const double *cell) {
    return model->rule == CTS_AROW ? 1.0 - cell[table->stride] : 1.0;
}

void cts_linear_update(const cts_linear *model, const cts_table *table, const cts_words *words,
                       int32_t up, int32_t down, double margin, double n_learned) {
    const int32_t classes[2] = {up, down};
    const int n_sides = down < 0 ? 1 : 2;
    double squared_norm = 0.0;
    double step = 1.0; /* for AROW, the norm is the margin's variance */
    for (int side = 0; side < n_sides; side++) {
        for (int64_t i = 0; i < words->n; i++) {
            const double *cell = cts_row(table, words->rows[i]) + classes[side];
            squared_norm += variance(model, table, cell) * words->values[i] * words->values[i];
        }
    }
    if (model->rule == CTS_AROW) {
        step = (1.0 - margin) / (squared_norm + model->trade_off);
    } else if (model->rule == CTS_PASSIVE_AGGRESSIVE) {
        const double loss = 1.0 - margin;
        step = loss < model->trade_off * squared_norm ? loss / squared_norm : model->trade_off;
    }
    for (int side = 0; side < n_sides; side++, step = -step) {
        for (int64_t i = 0; i < words->n; i++) {
            double *cell = cts_row(table, words->rows[i]) + classes[side];
            const double direction = variance(model, table, cell) * words->values[i];
            cell[0] += step * direction;
            if (model->average)
                cell[(table->n_planes - 1) * table->stride] += n_learned * (step * direction);
            if (model->rule == CTS_AROW) {
                const double shrink = direction * direction / (squared_norm + model->trade_off);
                cell[table->stride] = fmin(cell[table->stride] + shrink, 1.0);
            }
        }
    }
}
