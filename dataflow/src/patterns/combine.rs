//! Ready-made functions for the reductions: for numbers, and element by element for arrays and
//! vectors of them. Where one vector is longer, its last elements stay as they are.
//!
//! ```
//! use rankflow::combine::{max, sum};
//!
//! assert_eq!(max(2.5, 1.0), 2.5);
//! assert_eq!(sum(vec![1, 2], vec![10, 20, 30]), [11, 22, 30]);
//! ```

/// A number, or an array or vector of numbers.
pub trait Numbers: Sized {
    /// The type of each number.
    type Number: Number;

    /// Combines the numbers at each place.
    fn zip_with(self, other: Self, combine: impl Fn(Self::Number, Self::Number) -> Self::Number) -> Self;
}

/// An integer or a floating-point number.
pub trait Number: Copy {
    /// See [`sum`].
    fn plus(self, other: Self) -> Self;
    /// See [`product`].
    fn times(self, other: Self) -> Self;
    /// See [`min`].
    fn lesser(self, other: Self) -> Self;
    /// See [`max`].
    fn greater(self, other: Self) -> Self;
}

/// The sum.
///
/// # Panics
/// If integers overflow, in release builds too. That fails the job.
#[inline]
pub fn sum<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Number::plus)
}

/// The product.
///
/// # Panics
/// As [`sum`].
#[inline]
pub fn product<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Number::times)
}

/// The minimum. It passes over a NaN, as [`f64::min`] does.
#[inline]
pub fn min<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Number::lesser)
}

/// The maximum. It passes over a NaN, as [`f64::max`] does.
#[inline]
pub fn max<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Number::greater)
}

impl<N: Number> Numbers for N {
    type Number = N;

    #[inline]
    fn zip_with(self, other: N, combine: impl Fn(N, N) -> N) -> N {
        combine(self, other)
    }
}

impl<N: Number, const LENGTH: usize> Numbers for [N; LENGTH] {
    type Number = N;

    #[inline]
    fn zip_with(self, other: Self, combine: impl Fn(N, N) -> N) -> Self {
        std::array::from_fn(|at| combine(self[at], other[at]))
    }
}

impl<N: Number> Numbers for Vec<N> {
    type Number = N;

    fn zip_with(mut self, other: Self, combine: impl Fn(N, N) -> N) -> Self {
        self.iter_mut().zip(&other).for_each(|(left, &right)| *left = combine(*left, right));
        self.extend_from_slice(other.get(self.len()..).unwrap_or_default());
        self
    }
}

macro_rules! numbers {
    ($($type:ty),*: |$left:ident, $right:ident| $plus:expr, $times:expr) => {$(
        impl Number for $type {
            #[inline]
            fn plus(self, $right: Self) -> Self {
                let $left = self;
                $plus
            }

            #[inline]
            fn times(self, $right: Self) -> Self {
                let $left = self;
                $times
            }

            #[inline]
            fn lesser(self, other: Self) -> Self {
                self.min(other)
            }

            #[inline]
            fn greater(self, other: Self) -> Self {
                self.max(other)
            }
        }
    )*};
}

numbers!(f32, f64: |left, right| left + right, left * right);
numbers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize: |left, right|
    left.checked_add(right).expect("a sum overflows its integer type"),
    left.checked_mul(right).expect("a product overflows its integer type"));
