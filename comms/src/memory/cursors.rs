//! The cursors of all the lanes of an edge, in a circle.
#![allow(unsafe_code, reason = "a turn kept as an index, and not a pointer, slows `balance`")]

use std::cell::Cell;
use std::ops::Deref;
use std::ptr::NonNull;
use std::rc::Rc;

use super::Cursor;

/// Clones share the cursors, and each has its own turn.
#[derive(Clone)]
pub(crate) struct Cursors {
    seats: Rc<[Seat]>,
    turn: Cell<Option<NonNull<Seat>>>,
}

#[repr(C, align(64))]
pub(crate) struct Seat {
    cursor: Cursor,
    following: Cell<Option<NonNull<Seat>>>,
}

impl Cursors {
    pub(crate) fn new(lanes: usize) -> Self {
        let seat = |_| Seat { cursor: Cursor::new(), following: Cell::new(None) };
        let seats: Rc<[Seat]> = (0..lanes).map(seat).collect();
        for (lane, seat) in seats.iter().enumerate() {
            seat.following.set(Some(NonNull::from(&seats[(lane + 1) % lanes])));
        }
        Self { turn: Cell::new(seats.first().map(NonNull::from)), seats }
    }

    /// The lane whose turn it is.
    #[inline]
    pub(crate) fn turn(&self) -> usize {
        self.turn.get().map_or(0, |seat| (seat.addr().get() - self.seats.as_ptr().addr()) / size_of::<Seat>())
    }

    /// Gives the turn to `lane`, or to the first if there is no such lane.
    #[inline]
    pub(crate) fn set_turn(&self, lane: usize) {
        self.turn.set(self.seats.get(lane).or(self.seats.first()).map(NonNull::from));
    }

    /// Shows `write` the cursor whose turn it is, and passes the turn on if that returns true.
    #[inline(always)]
    pub(crate) fn in_turn<E>(&self, write: impl FnOnce(&Cursor) -> Result<bool, E>) -> Result<bool, E> {
        let Some(seat) = self.turn.get() else { return Ok(false) };
        // SAFETY: it points into `seats`, which `self` keeps alive and which is never lent mutably.
        let seat = unsafe { seat.as_ref() };
        let has_written = write(&seat.cursor)?;
        if has_written {
            self.turn.set(seat.following.get());
        }
        Ok(has_written)
    }
}

impl Deref for Cursors {
    type Target = [Seat];

    #[inline(always)]
    fn deref(&self) -> &[Seat] {
        &self.seats
    }
}

impl Deref for Seat {
    type Target = Cursor;

    #[inline(always)]
    fn deref(&self) -> &Cursor {
        &self.cursor
    }
}
