//! An element for each index.

use std::cell::RefCell;
use std::iter::StepBy;
use std::mem::needs_drop;
use std::ops::Range;
use std::rc::Rc;

use rankflow_comms::mail::{Access, Address, MailStream};
use rankflow_comms::{Pinned, with_huge_pages};

use super::layout::Layout;
use super::whole::encoding;
use super::{Container, Insert, Lookup, Placement, Posted, Updater};
use crate::codec::{Codec, Item, Keyed, View, decode, field, heap, item, refill, size_of_record, split_key};
use crate::keyed::local::prefetch;
use crate::{Error, ErrorKind, Network, Rank, Record, Result, Scope};

/// How many records ahead an element is fetched. A record takes about 1 ns, and a miss over 100.
const AHEAD: usize = 512;

/// An element for each index from 0 to its length. It counts toward the budget, and does not spill.
pub struct Array<T> {
    layout: Layout,
    local: Rc<RefCell<Local<T>>>,
    set: Address,
    get: Address,
}

handle!(Array<T> { layout, local, set, get });

struct Local<T> {
    elements: Vec<T>,
    /// See [`Layout::offset`].
    offset: u32,
    /// Of the elements, and what they point to.
    memory: Pinned,
}

const NAME: &str = "an array";

impl<T: Record> Local<T> {
    fn measure(&mut self) -> Result<()> {
        self.memory
            .resize(size_of_val(&self.elements[..]) + self.elements.iter().map(heap).sum::<usize>(), NAME)
    }

    /// Calls `change` with the place, the element and the encoded argument of each of `records`.
    #[inline(always)]
    fn change<A: Record>(
        &mut self,
        mut records: &[u8],
        mut change: impl FnMut(usize, &mut T, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (elements, offset, mut bytes) = (&mut self.elements[..], self.offset, self.memory.bytes());
        let mut apply = |elements: &mut [T], record: &[u8]| {
            let (place, argument) = split_key::<u32>(record)?;
            let place = decode::<u32>(place)?.wrapping_sub(offset) as usize;
            let element = elements.get_mut(place).ok_or_else(other_length)?;
            bytes = bytes.saturating_sub(heap(element));
            change(place, element, argument).map(|()| bytes += heap(element))
        };
        if let Some(size) = size_of_record::<(u32, A)>() {
            records
                .chunks_exact(size)
                .take(AHEAD)
                .for_each(|near| fetch(elements, offset, near.first_chunk()));
            let (far, rest) = (records.get(AHEAD * size..).unwrap_or_default().chunks_exact(size), records);
            records = &records[far.len() * size..];
            for (record, far) in rest.chunks_exact(size).zip(far) {
                fetch(elements, offset, far.first_chunk());
                apply(elements, record)?;
            }
        }
        while !records.is_empty() {
            apply(elements, field::take::<(u32, A)>(&mut records)?)?;
        }
        if needs_drop::<T>() { self.memory.resize(bytes, NAME) } else { Ok(()) }
    }
}

#[inline(always)]
fn fetch<T>(elements: &[T], offset: u32, place: Option<&[u8; 4]>) {
    place.into_iter().for_each(|place| prefetch(elements, read_place(place, offset)));
}

#[inline(always)]
fn read_place(place: &[u8; 4], offset: u32) -> usize {
    u32::from_le_bytes(*place).wrapping_sub(offset) as usize
}

#[cold]
fn other_length() -> Error {
    Error::new(ErrorKind::Codec, "an index has come that is not in this rank's part of the array")
}

impl<T: Record> Array<T> {
    /// An array of `len` elements in one block for each rank of `net`. Each rank calls `start` with its
    /// indexes. It is collective.
    ///
    /// # Errors
    /// If a rank's part does not fit in its budget, or has more than 2^32 elements.
    #[track_caller]
    pub fn new(net: &Network, len: usize, start: impl FnMut(usize) -> T) -> Result<Self> {
        Self::open(net, Layout::new(len, net.ranks(), false)?, start)
    }

    /// The same, with element `i` on rank `i % ranks`. That is more even if neighbours are alike.
    #[track_caller]
    pub fn cyclic(net: &Network, len: usize, start: impl FnMut(usize) -> T) -> Result<Self> {
        Self::open(net, Layout::new(len, net.ranks(), true)?, start)
    }

    #[track_caller]
    fn open(net: &Network, layout: Layout, start: impl FnMut(usize) -> T) -> Result<Self> {
        let stream = MailStream::of_container::<Self>(net, "array")?;
        // That frees the containers that have been dropped.
        stream.quiet(&format!("{}({})", if layout.is_cyclic { "cyclic" } else { "new" }, layout.len))?;
        let (indexes, mut memory) = (layout.indexes(net.rank()), Pinned::new(stream.budget()));
        memory.resize(indexes.len().saturating_mul(size_of::<T>()), NAME).map_err(|error| net.fail(error))?;
        let offset = layout.offset(net.rank());
        let mut local = Local { elements: with_huge_pages(indexes.len()), offset, memory };
        local.elements.extend(indexes.map(start));
        local.measure().map_err(|error| net.fail(error))?;

        let local = Rc::new(RefCell::new(local));
        let (changed, read) = (local.clone(), local.clone());
        let set = stream.serve(net, |_| {
            move |records, _| {
                changed.borrow_mut().change::<T>(records, |_, element, value| refill(element, value))
            }
        })?;
        let get = stream.serve(net, |_| {
            move |places, answers| {
                let elements = &read.borrow().elements[..];
                let places = places.as_chunks().0;
                places.iter().take(AHEAD).for_each(|near| fetch(elements, offset, Some(near)));
                answers.push_each::<T>(places.len(), |number| {
                    fetch(elements, offset, places.get(number + AHEAD));
                    elements.get(read_place(&places[number], offset)).map(item).ok_or_else(other_length)
                })
            }
        })?;
        stream.quiet("new").map(|()| Self { layout, local, set, get })
    }

    /// How many elements it has on all ranks.
    pub fn len(&self) -> usize {
        self.layout.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rank that has an element.
    #[inline(always)]
    #[track_caller]
    pub fn owner(&self, index: usize) -> Result<Rank> {
        self.layout.locate(index).map(|(owner, _)| owner)
    }

    /// The indexes of this rank's elements, in their order.
    pub fn local_indexes(&self) -> StepBy<Range<usize>> {
        self.layout.indexes(self.mail().net().rank())
    }

    /// Replaces an element.
    ///
    /// # Errors
    /// If `index` is out of range. This and every other call with an index then names the caller's line.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: usize, value: &Item<T>) -> Result<()> {
        self.layout.post::<T>(&self.set, index, value).map(drop)
    }

    lookups! {
        /// The element at an index.
        usize, usize => T
    }

    /// A way to change an element where it lies, with an argument that is posted to it.
    ///
    /// It is collective. `net` is a `&Network`, or a [`Scope`] if `change` borrows.
    #[track_caller]
    pub fn updater<'r, A: Record>(
        &self,
        net: impl Into<Scope<'r>>,
        mut change: impl FnMut(&mut T, View<'_, A>) + 'r,
    ) -> Result<Updater<Self, A>> {
        self.try_updater(net, move |_, element, argument, _| {
            change(element, argument);
            Ok(())
        })
    }

    /// The same for a `change` that can fail, and so can post. It also gets the index, and the updater itself.
    #[track_caller]
    pub fn try_updater<'r, A: Record>(
        &self,
        net: impl Into<Scope<'r>>,
        mut change: impl FnMut(usize, &mut T, View<'_, A>, &Updater<Self, A>) -> Result<()> + 'r,
    ) -> Result<Updater<Self, A>> {
        let (local, (first, step)) =
            (self.local.clone(), self.layout.first_and_step(self.mail().net().rank()));
        let address = self.mail().serve(net, |own| {
            let own = Updater::new(&self.layout, own);
            move |records, _| {
                local.borrow_mut().change::<A>(records, |place, element, argument| {
                    change(first + place * step, element, A::Codec::view(argument)?, &own)
                })
            }
        })?;
        Updater::new(&self.layout, address).announced()
    }

    /// Calls `each` with the indexes of this rank and their elements, in order. It is collective.
    ///
    /// `each` may read and change any container. Its changes to this one are made after the visit.
    #[track_caller]
    pub fn for_each(&self, mut each: impl FnMut(usize, &T) -> Result<()>) -> Result<()> {
        self.with_local(|elements| {
            self.local_indexes().zip(elements).try_for_each(|(index, element)| each(index, element))
        })
    }

    /// Like [`for_each`](Self::for_each), but `change` may change the element. It cannot read this array.
    #[track_caller]
    pub fn for_each_mut(&self, mut change: impl FnMut(usize, &mut T) -> Result<()>) -> Result<()> {
        self.with_local_mut(|elements| {
            self.local_indexes().zip(elements).try_for_each(|(index, element)| change(index, element))
        })
    }

    /// Like [`for_each`](Self::for_each), with all of this rank's elements at once.
    #[track_caller]
    pub fn with_local<R>(&self, read: impl FnOnce(&[T]) -> Result<R>) -> Result<R> {
        self.mail().visit("for_each", Access::Read, || read(&self.local.borrow().elements))
    }

    /// The same for [`for_each_mut`](Self::for_each_mut).
    #[track_caller]
    pub fn with_local_mut<R>(&self, change: impl FnOnce(&mut [T]) -> Result<R>) -> Result<R> {
        self.mail().visit("for_each_mut", Access::Write, || {
            let local = &mut *self.local.borrow_mut();
            change(&mut local.elements).and_then(|value| local.measure().map(|()| value))
        })
    }

    top_by!();
}

impl<T: Record> Lookup for Array<T> {
    type Key = usize;
    type Answer = T;
    type Placement = Layout;

    fn questions(&self) -> (&Layout, &Address) {
        (&self.layout, &self.get)
    }
}

impl<T: Record> Posted for Array<T> {
    fn mail(&self) -> &MailStream {
        self.set.stream()
    }
}

impl<T: Record> Container for Array<T> {
    type Entry = (usize, T);

    fn kind(&self) -> String {
        format!("Array[{}]", self.len())
    }

    fn visit_encoded(&self, _: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut each = encoding(each);
        self.for_each(|index, element| each(&Keyed::<usize, T>(&index, item(element))))
    }

    fn clear_local(&self) {}
}

impl<T: Record> Insert<(usize, T)> for Array<T> {
    #[inline(always)]
    fn insert_record(&self, (index, element): &(usize, T)) -> Result<()> {
        self.set(*index, item(element))
    }
}
