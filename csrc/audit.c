#include "audit.h"

#include <math.h>

#include "octaves.h"

#define KEPT 0.9995
#define RECENT 0.999
#define LATEST 0.997
#define PRIOR 100.0
#define FEWEST 15.0
#define ALARM 9.0

static inline int32_t grade_of(double uncertainty) {
    const double grade = 12.0 * cts_octaves(1.0, uncertainty + 0x1p-60);
    return grade < CTS_GRADES ? (grade > 0.0 ? (int32_t)grade : 0) : CTS_GRADES - 1;
}

static inline double faded(double x, double kept) { return x > 1e-9 ? x * kept : 0.0; }

void cts_note(cts_audit *audit, int32_t is_repeat, double uncertainty) {
    cts_grades *const record = audit->records + is_repeat;
    for (int32_t i = 0; i < CTS_GRADES; i++) record->latest[i] = faded(record->latest[i], LATEST);
    record->latest[grade_of(uncertainty)] += 1.0;
}

static int32_t supports(const cts_grades *record, int32_t own, double max_error) {
    const double floor = 0.2 * max_error;
    double checked = 0.0, wrong = 0.0, squares = 0.0, latest = 0.0, then = 0.0, now = 0.0;
    for (int32_t grade = CTS_GRADES - 1; grade >= 0; grade--) {
        const double middle = (1.0 - (grade % 12 + 0.5) / 24) / (1 << grade / 12);
        checked += record->checked[grade];
        wrong += record->wrong[grade];
        squares += record->squares[grade];
        latest += record->latest[grade];
        then += record->checked[grade] * middle;
        now += record->latest[grade] * middle;
        if (grade > own || !(checked > 0.0 && now <= max_error * latest)) continue;
        const double one = squares / checked, stated = then / checked;
        const double mistakes = wrong + one + 0.5 * sqrt(one * wrong) + PRIOR * stated;
        const double drift = (now / latest + floor) / (stated + floor);
        const double error = mistakes / (checked + one + PRIOR) * (drift < 0.6 ? 0.6 : drift);
        if (error <= max_error && checked >= FEWEST * one) return 1;
    }
    return 0;
}

int32_t cts_trusts(const cts_audit *audit, int32_t is_repeat, double uncertainty,
                   double max_error) {
    const int32_t own = grade_of(uncertainty);
    return supports(audit->records, own, max_error) ||
           (is_repeat && supports(audit->records + 1, own, max_error));
}

static void add_decision(cts_tally *tally, double kept, int32_t is_answered) {
    tally->decided = faded(tally->decided, kept) + 1.0;
    tally->answered = faded(tally->answered, kept) + is_answered;
}

void cts_tally_decision(cts_audit *audit, int32_t is_answered) {
    add_decision(&audit->ever, 1.0, is_answered);
    add_decision(&audit->recent, RECENT, is_answered);
}

static void add_check(cts_tally *tally, double kept, double weight, int32_t is_wrong) {
    tally->checked = faded(tally->checked, kept) + weight;
    tally->wrong = faded(tally->wrong, kept) + weight * is_wrong;
    tally->checked_squares = faded(tally->checked_squares, kept * kept) + weight * weight;
    tally->wrong_squares = faded(tally->wrong_squares, kept * kept) + weight * weight * is_wrong;
}

static void fade(cts_grades *record, double kept) {
    for (int32_t i = 0; i < CTS_GRADES; i++) {
        record->checked[i] = faded(record->checked[i], kept);
        record->wrong[i] = faded(record->wrong[i], kept);
        record->squares[i] = faded(record->squares[i], kept);
    }
}

/* One step of Page's cumulative sum, for the error rate `other` against `usual`. */
static int32_t sounds(double *sum, double usual, double other, int32_t is_wrong, double share) {
    *sum += share * log(is_wrong ? other / usual : (1.0 - other) / (1.0 - usual));
    const int32_t is_over = *sum > ALARM;
    if (is_over || *sum < 0.0) *sum = 0.0;
    return is_over;
}

int32_t cts_record(cts_audit *audit, int32_t is_repeat, const cts_outcome *outcome,
                   double max_error, double audit_rate) {
    const int32_t is_wrong = outcome->is_wrong, grade = grade_of(outcome->uncertainty);
    const double weight = outcome->weight, stated = 0.02 + 0.96 * outcome->uncertainty;
    int32_t is_worse = sounds(&audit->worse, stated, 0.25 + 0.75 * stated, is_wrong, 1.0);
    const double low = 0.0001 + 0.96 * outcome->uncertainty;
    const int32_t is_better = sounds(&audit->better, low, 0.25 * low, is_wrong, 1.0);
    if (outcome->was_answered) {
        add_check(&audit->ever, 1.0, weight, is_wrong);
        add_check(&audit->recent, RECENT, weight, is_wrong);
        const double share = weight * audit_rate < 1.0 ? weight * audit_rate : 1.0;
        if (max_error > 0.0 && max_error < 1.0)
            is_worse |= sounds(&audit->over, max_error, 0.15 + 0.85 * max_error, is_wrong, share);
    }
    if (is_worse) {
        fade(audit->records, 0.0);
        fade(audit->records + 1, 0.0);
    }
    cts_grades *const record = audit->records + is_repeat;
    fade(record, KEPT);
    record->checked[grade] += weight;
    record->wrong[grade] += weight * is_wrong;
    record->squares[grade] += weight * weight;
    return is_worse | is_better;
}
