/* Multiplies matrices with the BLAS for three seconds of CPU time. */
#include <time.h>

#define SIZE 600

void dgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n, const int *k,
            const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
            const double *beta, double *c, const int *ldc);

int main(void)
{
    static double a[SIZE * SIZE], b[SIZE * SIZE], product[SIZE * SIZE];
    for (int i = 0; i < SIZE * SIZE; i++) {
        a[i] = i % 7;
        b[i] = i % 11;
    }
    const int size = SIZE;
    const double one = 1, zero = 0;
    while (clock() < 3 * CLOCKS_PER_SEC)
        dgemm_("N", "N", &size, &size, &size, &one, a, &size, b, &size, &zero, product, &size);
}
