#include <math.h>
#include <stddef.h>

/* The softmax of each row of a row-major matrix. */
void softmax(const float *x, float *y, size_t rows, size_t n) {
    for (; rows > 0; rows--, x += n, y += n) {
        float peak = -INFINITY;
        double total = 0;
        for (size_t i = 0; i < n; i++) peak = fmaxf(peak, x[i]);
        for (size_t i = 0; i < n; i++) total += y[i] = expf(x[i] - peak);
        for (size_t i = 0; i < n; i++) y[i] /= total;
    }
}
