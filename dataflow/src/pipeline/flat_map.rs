//! The steps that make many records of one.

use std::collections::VecDeque;
use std::rc::Rc;

use super::downstream::{Downstream, RECORDS_PER_TURN, Transform};
use super::form::peek;
use super::parts::{Cut, Parts};
use super::signal::Stamp;
use super::{Flow, Form, Stream};
use crate::Result;

/// A function from a borrowed record to an iterator that borrows from it, such as
/// `str::split_whitespace`. Rust infers such a signature for a `fn`, but not for a closure.
pub trait Splitter<'a, T: Form + ?Sized + 'a> {
    /// What it returns.
    type Parts: IntoIterator<Item = T::Of<'a>>;

    /// Calls it.
    fn split(&self, record: &'a T) -> Self::Parts;
}

impl<'a, T: Form + ?Sized + 'a, I, F> Splitter<'a, T> for F
where
    F: Fn(&'a T) -> I,
    I: IntoIterator<Item = T::Of<'a>>,
{
    type Parts = I;

    #[inline(always)]
    fn split(&self, record: &'a T) -> I {
        self(record)
    }
}

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Replaces each record with the items that `expand` gives. They are taken only as fast as
    /// the steps after it can go, so there may be any number.
    #[track_caller]
    pub fn flat_map<I: IntoIterator<IntoIter: 'r, Item: 'r>>(
        self,
        expand: impl Fn(T::Of<'_>) -> I + 'r,
    ) -> Stream<'r, I::Item, impl Flow<'r, I::Item>> {
        let expand = Rc::new(expand);
        self.then("flat_map", move |_| FlatMap {
            expand: expand.clone(),
            unfinished: VecDeque::new(),
            quota: 0,
        })
    }

    /// Like [`flat_map`](Self::flat_map), for items that an iterator makes while it borrows from the
    /// record. `expand` adds them to a vector, which is empty each time and is used again.
    #[track_caller]
    pub fn flat_map_into<U: 'r>(
        self,
        expand: impl Fn(T::Of<'_>, &mut Vec<U>) + 'r,
    ) -> Stream<'r, U, impl Flow<'r, U>> {
        let expand = Rc::new(expand);
        self.then("flat_map", move |_| {
            Parts::<U, _>::new(Filling { expand: expand.clone(), items: Vec::new() })
        })
    }

    /// Like [`flat_map`](Self::flat_map), for parts that borrow from their record and are of its
    /// type, as the words of a line are. They are copied only while they have to wait.
    #[track_caller]
    pub fn split(self, parts: impl for<'a> Splitter<'a, T> + 'r) -> Stream<'r, T, impl Flow<'r, T>> {
        let parts = Rc::new(parts);
        self.then("split", move |_| Parts::<T, _>::new(Split(parts.clone())))
    }
}

struct FlatMap<F, I> {
    expand: Rc<F>,
    unfinished: VecDeque<(I, Stamp)>,
    /// How many more items this turn allows.
    quota: usize,
}

impl<F, I: Iterator> FlatMap<F, I> {
    /// Emits items while it may, and says whether that was all.
    #[inline(always)]
    fn drain(&mut self, items: &mut I, stamp: Stamp, next: &mut impl Downstream<I::Item>) -> Result<bool> {
        while self.quota > 0 && !next.is_behind() {
            let Some(item) = items.next() else { return Ok(true) };
            self.quota -= 1;
            next.push(item, stamp)?;
        }
        Ok(false)
    }
}

impl<T: Form + ?Sized, I: IntoIterator, F: Fn(T::Of<'_>) -> I> Transform<T, I::Item>
    for FlatMap<F, I::IntoIter>
{
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<I::Item>) -> Result<()> {
        let mut items = (self.expand)(record).into_iter();
        if !self.unfinished.is_empty() || !self.drain(&mut items, stamp, next)? {
            self.unfinished.push_back((items, stamp));
        }
        Ok(())
    }

    #[inline]
    fn is_behind(&self) -> bool {
        !self.unfinished.is_empty()
    }

    fn is_inside_a_record(&self) -> bool {
        !self.unfinished.is_empty()
    }

    fn turn(&mut self, next: &mut impl Downstream<I::Item>) -> Result<()> {
        self.quota = RECORDS_PER_TURN;
        if !self.unfinished.is_empty() && next.has_enough() {
            self.unfinished.clear();
        }
        while let Some((mut items, stamp)) = self.unfinished.pop_front() {
            if !self.drain(&mut items, stamp, next)? {
                self.unfinished.push_front((items, stamp));
                break;
            }
        }
        Ok(())
    }
}

struct Filling<F, U> {
    expand: Rc<F>,
    items: Vec<U>,
}

impl<T: Form + ?Sized, U, F: Fn(T::Of<'_>, &mut Vec<U>)> Cut<T, U> for Filling<F, U> {
    #[inline(always)]
    fn cut(&mut self, record: T::Of<'_>, each: impl FnMut(U) -> Result<()>) -> Result<()> {
        (self.expand)(record, &mut self.items);
        self.items.drain(..).try_for_each(each)
    }
}

struct Split<F>(Rc<F>);

impl<T: Form + ?Sized, F: for<'a> Splitter<'a, T>> Cut<T, T> for Split<F> {
    #[inline(always)]
    fn cut(&mut self, record: T::Of<'_>, mut each: impl FnMut(T::Of<'_>) -> Result<()>) -> Result<()> {
        for part in self.0.split(peek::<T>(&record)) {
            each(part)?;
        }
        Ok(())
    }
}
