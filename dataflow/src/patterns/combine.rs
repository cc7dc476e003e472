//! Ready-made functions for the reductions: for numbers, and element by element for arrays and
//! vectors of them. Where one vector is longer, its last elements stay as they are.
//!
//! ```
//! use rankflow::combine::{max, sum};
//!
//! assert_eq!(max(2.5, 1.0), 2.5);
//! assert_eq!(sum(vec![1, 2], vec![10, 20, 30]), [11, 22, 30]);
//! ```

pub use super::repeatable_sum::RepeatableSum;

/// A number, or an array or vector of numbers.
pub trait Numbers: Sized {
    /// Combines the numbers at each place.
    fn zip_with(self, other: Self, operation: Operation) -> Self;
}

/// What each of this module's functions does.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the functions have them")]
pub enum Operation {
    Sum,
    Product,
    Min,
    Max,
}

/// The sum.
///
/// # Panics
/// If integers overflow, in release builds too. That fails the job.
#[inline]
pub fn sum<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Operation::Sum)
}

/// The product.
///
/// # Panics
/// As [`sum`].
#[inline]
pub fn product<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Operation::Product)
}

/// The minimum. It passes over a NaN, as [`f64::min`] does.
#[inline]
pub fn min<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Operation::Min)
}

/// The maximum. It passes over a NaN, as [`f64::max`] does.
#[inline]
pub fn max<T: Numbers>(left: T, right: T) -> T {
    left.zip_with(right, Operation::Max)
}

impl<N: Numbers + Copy, const LENGTH: usize> Numbers for [N; LENGTH] {
    #[inline(always)]
    fn zip_with(self, other: Self, operation: Operation) -> Self {
        std::array::from_fn(|at| self[at].zip_with(other[at], operation))
    }
}

impl<N: Numbers + Copy> Numbers for Vec<N> {
    #[inline(always)]
    fn zip_with(mut self, other: Self, operation: Operation) -> Self {
        self.iter_mut().zip(&other).for_each(|(left, &right)| *left = left.zip_with(right, operation));
        self.extend_from_slice(other.get(self.len()..).unwrap_or_default());
        self
    }
}

macro_rules! numbers {
    ($($type:ty),*: |$left:ident, $right:ident| $sum:expr, $product:expr) => {$(
        impl Numbers for $type {
            #[inline(always)]
            fn zip_with(self, $right: Self, operation: Operation) -> Self {
                match (operation, self) {
                    (Operation::Sum, $left) => $sum,
                    (Operation::Product, $left) => $product,
                    (Operation::Min, _) => self.min($right),
                    (Operation::Max, _) => self.max($right),
                }
            }
        }
    )*};
}

numbers!(f32, f64: |left, right| left + right, left * right);
numbers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize: |left, right|
    left.checked_add(right).expect("a sum overflows its integer type"),
    left.checked_mul(right).expect("a product overflows its integer type"));
