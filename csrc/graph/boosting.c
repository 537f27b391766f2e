#include "boosting.h"

#include <string.h>

/* Rows that follow each other often share a bin. Filling several columns together hides the wait
 * for the last sum, and their histograms still fit in the first cache. */
enum { COLUMNS_TOGETHER = 8 };

/* A node's rows are a range of `order`, with the learned ones first. A split of no gain is none. */
typedef struct {
    int64_t start, stop;
    cts_row_sums *histogram;
    double gain;
    int32_t column, bin;
    cts_row_sums left;
} growing_node;

static CTS_INLINE void add_row_sums(cts_row_sums *total, const cts_row_sums *part, int32_t sign) {
    int32_t sum[4], added[4];
    memcpy(sum, total, sizeof sum);
    memcpy(added, part, sizeof added);
    CTS_LANES
    for (int lane = 0; lane < 4; lane++) sum[lane] += sign * added[lane];
    memcpy(total, sum, sizeof sum);
}

static CTS_INLINE void fill_columns(const int n_together, const cts_tree_task *task, int64_t first,
                                    const int32_t *order, const cts_row_sums *rows, int64_t n,
                                    cts_row_sums *histogram) {
    const uint8_t *bins[COLUMNS_TOGETHER];
    for (int c = 0; c < n_together; c++)
        bins[c] = task->bins + task->columns[first + c] * task->n_rows;
    histogram += first * CTS_BINS;
    for (int64_t i = 0; i < n; i++) {
        const int64_t row = order[i];
        const cts_row_sums sums = rows[i];
        for (int c = 0; c < n_together; c++)
            add_row_sums(histogram + c * CTS_BINS + bins[c][row], &sums, 1);
    }
}

static CTS_INLINE void fill_histogram(const cts_tree_task *task, const cts_tree_work *work,
                                      const growing_node *node, int64_t n) {
    const int32_t *const order = work->order + node->start;
    for (int64_t i = 0; i < n; i++)
        work->rows[i] = (cts_row_sums){task->gradients[order[i]], task->hessians[order[i]], 1, 0};
    memset(node->histogram, 0, (size_t)task->n_columns * CTS_BINS * sizeof *node->histogram);
    int64_t column = 0;
    for (; column + COLUMNS_TOGETHER <= task->n_columns; column += COLUMNS_TOGETHER)
        fill_columns(COLUMNS_TOGETHER, task, column, order, work->rows, n, node->histogram);
    for (; column + 2 <= task->n_columns; column += 2)
        fill_columns(2, task, column, order, work->rows, n, node->histogram);
    if (column < task->n_columns)
        fill_columns(1, task, column, order, work->rows, n, node->histogram);
}

static CTS_INLINE int may_split(const cts_tree_task *task, const cts_tree_node *node) {
    return node->depth < task->max_depth && node->count / 2 >= task->min_rows;
}

static CTS_INLINE void find_split(const cts_tree_task *task, const cts_tree_node *node,
                                  const uint8_t *is_tried, growing_node *growing) {
    const double gradient = node->gradient, hessian = node->hessian, penalty = task->penalty;
    const double unsplit = gradient * gradient / (hessian + penalty);
    const int32_t fewest = task->min_rows, most = node->count - task->min_rows;
    for (int32_t column = 0; column < task->n_columns; column++) {
        if (!is_tried[column]) continue;
        const cts_row_sums *const histogram = growing->histogram + (int64_t)column * CTS_BINS;
        cts_row_sums left = {0};
        for (int32_t bin = 0; bin < CTS_BINS; bin++) {
            add_row_sums(&left, histogram + bin, 1);
            if (left.count > most) break;
            if (left.count < fewest) continue;
            const double on_left = left.gradient, on_right = gradient - on_left;
            const double gain = on_left * on_left / (left.hessian + penalty) +
                                on_right * on_right / (hessian - left.hessian + penalty) - unsplit;
            if (gain > growing->gain) {
                growing->gain = gain;
                growing->column = column;
                growing->bin = bin;
                growing->left = left;
            }
        }
    }
}

/* Move the rows that go left to the front, in their order, and return where the others start. */
static CTS_INLINE int64_t partition_rows(const uint8_t *bins, const cts_tree_work *work,
                                         const growing_node *node) {
    int32_t *const order = work->order, *const spare = work->spare;
    const int32_t last_bin = node->bin;
    int64_t middle = node->start, n_right = 0;
    for (int64_t i = node->start, stop = node->stop; i < stop; i++) {
        const int32_t row = order[i];
        const int goes_right = bins[row] > last_bin;
        order[middle] = spare[n_right] = row;
        middle += !goes_right;
        n_right += goes_right;
    }
    memcpy(order + middle, spare, (size_t)n_right * sizeof *order);
    return middle;
}

/* Give a node two children, from `left` on. */
static CTS_INLINE void split_node(const cts_tree_task *task, const cts_tree_work *work,
                                  cts_tree_node *nodes, growing_node *growing, int32_t parent,
                                  int32_t left) {
    cts_tree_node *const node = nodes + parent;
    const growing_node split = growing[parent];
    node->column = task->columns[split.column];
    node->bin = split.bin;
    node->left = left;
    growing[parent].gain = 0;

    nodes[left] = (cts_tree_node){.column = -1,
                                  .depth = node->depth + 1,
                                  .gradient = split.left.gradient,
                                  .hessian = split.left.hessian,
                                  .count = split.left.count};
    nodes[left + 1] = (cts_tree_node){.column = -1,
                                      .depth = node->depth + 1,
                                      .gradient = node->gradient - split.left.gradient,
                                      .hessian = node->hessian - split.left.hessian,
                                      .count = node->count - split.left.count};
    const int64_t middle = partition_rows(task->bins + node->column * task->n_rows, work, &split);
    growing[left] = (growing_node){.start = split.start, .stop = middle};
    growing[left + 1] = (growing_node){.start = middle, .stop = split.stop};
}

static CTS_INLINE int32_t grow(const cts_tree_task *task, const cts_tree_work *work,
                               cts_tree_node *nodes, int32_t *leaves) {
    const int64_t histogram_size = task->n_columns * CTS_BINS;
    const int32_t max_nodes = 2 * task->max_leaves - 1;
    growing_node growing[2 * CTS_MAX_LEAVES - 1];

    nodes[0] = (cts_tree_node){.column = -1, .count = (int32_t)task->n_learned};
    for (int64_t i = 0; i < task->n_learned; i++) {
        nodes[0].gradient += task->gradients[work->order[i]];
        nodes[0].hessian += task->hessians[work->order[i]];
    }
    growing[0] = (growing_node){.stop = task->n_rows, .histogram = work->histograms};
    if (may_split(task, nodes)) {
        fill_histogram(task, work, growing, task->n_learned);
        find_split(task, nodes, task->is_tried, growing);
    }

    int32_t n_nodes = 1;
    while (n_nodes < max_nodes) {
        int32_t parent = 0;
        for (int32_t i = 1; i < n_nodes; i++)
            if (growing[i].gain > growing[parent].gain) parent = i;
        if (!(growing[parent].gain > 0)) break;
        const int32_t left = n_nodes;
        split_node(task, work, nodes, growing, parent, left);
        n_nodes += 2;

        /* The larger child takes over its parent's histogram, less the smaller one's. */
        const int32_t small = nodes[left].count < nodes[left + 1].count ? left : left + 1;
        const int32_t large = small == left ? left + 1 : left;
        if (n_nodes == max_nodes || !may_split(task, nodes + large)) continue;
        cts_row_sums *const of_small = work->histograms + n_nodes / 2 * histogram_size;
        cts_row_sums *const of_large = growing[parent].histogram;
        growing[small].histogram = of_small;
        growing[large].histogram = of_large;
        fill_histogram(task, work, growing + small, nodes[small].count);
        for (int64_t i = 0; i < histogram_size; i++) add_row_sums(of_large + i, of_small + i, -1);
        for (int32_t i = left; i < n_nodes; i++)
            if (may_split(task, nodes + i))
                find_split(task, nodes + i, task->is_tried + i * task->n_columns, growing + i);
    }

    for (int32_t node = 0; node < n_nodes; node++)
        if (nodes[node].column < 0)
            for (int64_t i = growing[node].start; i < growing[node].stop; i++)
                leaves[work->order[i]] = node;
    return n_nodes;
}

CTS_AT_EACH_WIDTH(grow_tree,
                  (const cts_tree_task *task, const cts_tree_work *work, cts_tree_node *nodes,
                   int32_t *leaves, int32_t *n_nodes),
                  *n_nodes = grow(task, work, nodes, leaves))

int32_t cts_grow_tree(cautious_simd simd, const cts_tree_task *task, const cts_tree_work *work,
                      cts_tree_node *nodes, int32_t *leaves) {
    int32_t n_nodes;
    CTS_WIDEST(simd, grow_tree)(task, work, nodes, leaves, &n_nodes);
    return n_nodes;
}
