#include "pagesnoop/base/statistics.h"

#include <math.h>
#include <stdbool.h>

// The finite series for whole degrees of freedom, in the angle whose tangent is t / sqrt(degrees).
double student_tail(double t, unsigned degrees_of_freedom)
{
    double angle = atan(fabs(t) / sqrt(degrees_of_freedom));
    bool odd = degrees_of_freedom % 2;
    double term = odd ? cos(angle) : 1, series = 0;
    for (unsigned power = odd; power + 2 <= degrees_of_freedom; power += 2) {
        series += term;
        term *= cos(angle) * cos(angle) * (power + 1) / (power + 2);
    }
    double within = odd ? (angle + sin(angle) * series) * M_2_PI : sin(angle) * series;
    return fmax(1 - within, 0);
}

double student_quantile(double tail, unsigned degrees_of_freedom)
{
    double low = 0, high = 1e6;
    for (int step = 0; step < 50; step++) {
        double middle = (low + high) / 2;
        *(student_tail(middle, degrees_of_freedom) > tail ? &low : &high) = middle;
    }
    return high;
}
