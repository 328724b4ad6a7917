//! Spends its time in a generic function whose mangled name is over two thousand bytes long.
#![recursion_limit = "1024"]

struct Layer<T, const N: u64>(T);
type Four<T, const N: u64> = Layer<Layer<Layer<Layer<T, N>, 1111111111>, 2222222222>, 3333333333>;
type Sixteen<T, const N: u64> = Four<Four<Four<Four<T, N>, 4>, 5>, 6>;
type Many<T> = Sixteen<Sixteen<Sixteen<Sixteen<Sixteen<T, 7>, 8>, 9>, 10>, 11>;
type Deep = Many<Many<Many<u8>>>;

/// Debian 12's compiler lacks std::hint::black_box.
#[inline(always)]
fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

#[inline(always)]
fn step(value: u64) -> u64 {
    (value ^ value >> 7).wrapping_mul(0x9e3779b97f4a7c15) / 3
}

#[inline(never)]
fn churn<T>() {
    for _ in 0..500 {
        black_box((0..black_box(100_000u64)).fold(1, |sum, i| step(sum + i)));
    }
    black_box(std::any::type_name::<T>());
}

fn main() {
    churn::<Deep>();
    black_box(0);
}
