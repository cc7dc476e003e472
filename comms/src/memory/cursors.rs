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
    circle: Rc<[Linked]>,
    /// The same without its counts, whose offset would cost every `send` an addition.
    lanes: NonNull<[Linked]>,
    turn: Cell<Option<NonNull<Linked>>>,
}

#[repr(C, align(64))]
pub(crate) struct Linked {
    cursor: Cursor,
    following: Cell<Option<NonNull<Linked>>>,
}

impl Cursors {
    pub(crate) fn new(lanes: usize) -> Self {
        let linked = |_| Linked { cursor: Cursor::new(), following: Cell::new(None) };
        let circle: Rc<[Linked]> = (0..lanes).map(linked).collect();
        for (lane, linked) in circle.iter().enumerate() {
            linked.following.set(Some(NonNull::from(&circle[(lane + 1) % lanes])));
        }
        Self { turn: Cell::new(circle.first().map(NonNull::from)), lanes: NonNull::from(&*circle), circle }
    }

    /// The lane whose turn it is.
    #[inline]
    pub(crate) fn turn(&self) -> usize {
        self.turn
            .get()
            .map_or(0, |linked| (linked.addr().get() - self.circle.as_ptr().addr()) / size_of::<Linked>())
    }

    /// Gives the turn to `lane`, or to the first if there is no such lane.
    #[inline]
    pub(crate) fn set_turn(&self, lane: usize) {
        self.turn.set(self.circle.get(lane).or(self.circle.first()).map(NonNull::from));
    }

    /// Shows `write` the cursor whose turn it is, and passes the turn on if that returns true.
    #[inline(always)]
    pub(crate) fn in_turn<E>(&self, write: impl FnOnce(&Cursor) -> Result<bool, E>) -> Result<bool, E> {
        let Some(linked) = self.turn.get() else { return Ok(false) };
        // SAFETY: it points into `circle`, which `self` keeps alive and which is never lent mutably.
        let linked = unsafe { linked.as_ref() };
        let has_written = write(&linked.cursor)?;
        if has_written {
            self.turn.set(linked.following.get());
        }
        Ok(has_written)
    }
}

impl Deref for Cursors {
    type Target = [Linked];

    #[inline(always)]
    fn deref(&self) -> &[Linked] {
        // SAFETY: it is `circle`, which `self` keeps alive and which is never lent mutably.
        unsafe { self.lanes.as_ref() }
    }
}

impl Deref for Linked {
    type Target = Cursor;

    #[inline(always)]
    fn deref(&self) -> &Cursor {
        &self.cursor
    }
}
