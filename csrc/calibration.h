/* The last correction of a text model's confidence. _reference/calibration.py gives the reasons. */
#ifndef CTS_CALIBRATION_H
#define CTS_CALIBRATION_H

#include "blend.h"

#define CTS_KNOTS 9

typedef struct {
    double shifts[CTS_KNOTS], counts[CTS_KNOTS];
} cts_calibration;

/* The calibrated chance that an opinion's best class is wrong. */
double cts_uncertainty(const cts_calibration *calibration, const cts_classes *classes,
                       const cts_opinion *opinion);

/* Set the probabilities that go with that uncertainty. They keep the opinion's order. */
void cts_spread(const cts_classes *classes, const cts_opinion *opinion, double uncertainty,
                double *probabilities);

void cts_recalibrate(cts_calibration *calibration, const cts_opinion *opinion, int32_t is_wrong);

/* Forget how sure the calibration is of itself. */
void cts_loosen(cts_calibration *calibration);

#endif
