/* Multiplies, divides and raises integers of many sizes with GMP, for three seconds of CPU time. */
#include <gmp.h>
#include <time.h>

int main(void)
{
    mpz_t a, b, result;
    mpz_inits(a, b, result, NULL);
    while (clock() < 3 * CLOCKS_PER_SEC) {
        for (unsigned long power = 500; power < 500000; power *= 3) {
            mpz_ui_pow_ui(a, 3, power);
            mpz_ui_pow_ui(b, 7, power);
            mpz_mul(result, a, b);
            mpz_tdiv_q(result, result, a);
            if (power < 2000)
                mpz_powm(result, a, a, b);
        }
    }
    mpz_clears(a, b, result, NULL);
}
