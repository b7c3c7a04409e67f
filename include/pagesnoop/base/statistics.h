// Student's t distribution.
#pragma once

// The chance that Student's t lies further from 0 than `t`, on either side.
double student_tail(double t, unsigned degrees_of_freedom);
// Its inverse.
double student_quantile(double tail, unsigned degrees_of_freedom);
