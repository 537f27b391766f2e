/* How past guesses turned out, and so which to trust. _reference/audit.py gives the reasons. */
#ifndef CTS_AUDIT_H
#define CTS_AUDIT_H

#include <stdint.h>

#define CTS_GRADES 192

typedef struct {
    double decided, answered, checked, wrong, checked_squares, wrong_squares;
} cts_tally;

typedef struct {
    double checked[CTS_GRADES], wrong[CTS_GRADES], squares[CTS_GRADES], latest[CTS_GRADES];
} cts_grades;

typedef struct {
    cts_grades records[2]; /* of new documents, and of repeats */
    double worse, better, over;
    cts_tally ever, recent;
} cts_audit;

/* A guess whose label has come. */
typedef struct {
    double weight, uncertainty;
    int32_t is_wrong, was_answered;
} cts_outcome;

/* Count a guess among the latest, labelled or not. */
void cts_note(cts_audit *audit, int32_t is_repeat, double uncertainty);

/* Whether answering a guess of this uncertainty keeps within an error target. */
int32_t cts_trusts(const cts_audit *audit, int32_t is_repeat, double uncertainty, double max_error);

void cts_tally_decision(cts_audit *audit, int32_t is_answered);

/* Returns whether the stream seems to have changed. A negative max_error is none. */
int32_t cts_record(cts_audit *audit, int32_t is_repeat, const cts_outcome *outcome,
                   double max_error, double audit_rate);

#endif
