/* The calibration of a text model's confidence. _reference/text/calibration.py says why. */
#ifndef CTS_CALIBRATION_H
#define CTS_CALIBRATION_H

#include "blend.h"

#define CTS_KNOTS 9 /* the length of `shifts` and of `counts` */

/* The calibrated chance that a prediction's best class is wrong. */
double cts_uncertainty(const double *shifts, const cts_classes *classes,
                       const cts_prediction *prediction);

/* Set the probabilities that go with that uncertainty. They keep the prediction's order. */
void cts_calibrated_probabilities(const cts_classes *classes, const cts_prediction *prediction,
                                  double uncertainty, double *probabilities);

/* Move the two knots beside a prediction toward its outcome. */
void cts_recalibrate(double *shifts, double *counts, const cts_prediction *prediction,
                     int32_t is_wrong);

#endif
