//! Records with no key and no order.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

use rankflow_comms::Evictable;
use rankflow_comms::mail::{Access, Address, MailStream};

use super::{Container, Insert, Posted};
use crate::codec::{Codec, Encoded, Item, View};
use crate::{Budget, Network, Rank, Record, Reservation, Result, SpillQueue};

/// Records with no key, which are dealt evenly to the ranks and spill at the budget.
pub struct Bag<T> {
    local: Rc<Shard>,
    insert: Address,
    /// The rank that gets the next record.
    turn: Rc<Cell<usize>>,
    records: PhantomData<fn(T) -> T>,
}

handle!(Bag<T> { local, insert, turn, records });

struct Local {
    queue: SpillQueue,
    len: u64,
    memory: Rc<RefCell<Reservation>>,
    budget: Budget,
}

struct Shard(RefCell<Local>);

impl Evictable for Shard {
    fn evictable(&self) -> usize {
        self.0.try_borrow_mut().map_or(0, |local| local.memory.borrow().bytes())
    }

    fn evict(&self) -> Result<()> {
        let local = &mut *self.0.borrow_mut();
        let mut on_disk = SpillQueue::within(&local.budget, None, SpillQueue::usual_block(&local.budget));
        local.queue.blocks().try_for_each(|block| on_disk.push_bytes(&block?))?;
        local.queue = on_disk;
        Ok(())
    }
}

impl Local {
    fn new(budget: &Budget) -> Self {
        let memory = Rc::new(RefCell::new(budget.reserve_to_keep()));
        let queue = SpillQueue::within(budget, Some(memory.clone()), SpillQueue::usual_block(budget));
        Self { queue, len: 0, memory, budget: budget.clone() }
    }

    fn push<T: Record>(&mut self, records: Encoded<'_, T>) -> Result<()> {
        self.len += records.len() as u64;
        self.queue.push_encoded(records)
    }
}

impl<T: Record> Bag<T> {
    /// An empty one on the ranks of `net`. It is collective.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        let stream = MailStream::of_container::<Self>(net, "bag")?;
        let local = Rc::new(Shard(RefCell::new(Local::new(stream.budget()))));
        stream.budget().allow_eviction(Rc::downgrade(&local) as _);
        let own = local.clone();
        let insert =
            stream.serve(net, |_| move |records, _| own.0.borrow_mut().push::<T>(Encoded::new(records)?))?;
        stream.quiet("new")?;
        Ok(Self { local, insert, turn: Rc::new(Cell::new(net.rank().index())), records: PhantomData })
    }

    /// Adds a record, on the next rank in turn.
    #[inline(always)]
    #[track_caller]
    pub fn insert(&self, record: &Item<T>) -> Result<()> {
        let next = self.turn.get() + 1;
        let rank = self.turn.replace(if next == self.mail().net().ranks() { 0 } else { next });
        self.insert.post::<T>(Rank::new(rank), record)
    }

    /// Calls `each` with the records of this rank, as [`Map::for_each`](super::Map::for_each) does. It is collective.
    #[track_caller]
    pub fn for_each(&self, mut each: impl FnMut(View<'_, T>) -> Result<()>) -> Result<()> {
        self.visit("for_each", |record| each(T::Codec::view(record)?))
    }

    #[track_caller]
    fn visit(&self, call: &str, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.mail().visit(call, Access::Read, || {
            self.local
                .0
                .borrow()
                .queue
                .blocks()
                .try_for_each(|block| Encoded::<T>::new(&block?)?.iter().try_for_each(&mut each))
        })
    }

    /// Keeps the records for which `keep` is true. It is collective.
    #[track_caller]
    pub fn retain(&self, mut keep: impl FnMut(View<'_, T>) -> Result<bool>) -> Result<()> {
        self.mail().visit("retain", Access::Write, || {
            let mut old = self.local.0.replace(Local::new(self.mail().budget())).queue;
            while let block @ [_, ..] = old.front()? {
                for record in Encoded::<T>::new(block)?.iter() {
                    if keep(T::Codec::view(record)?)? {
                        self.local.0.borrow_mut().push::<T>(Encoded::one(record))?;
                    }
                }
                let size = block.len();
                old.consume(size)?;
            }
            Ok(())
        })
    }

    growing!(bag => bag.local.0.borrow().len);
}

impl<T: Record> Posted for Bag<T> {
    #[inline]
    fn mail(&self) -> &MailStream {
        self.insert.stream()
    }
}

impl<T: Record> Container for Bag<T> {
    type Entry = T;

    fn kind(&self) -> String {
        "Bag".to_owned()
    }

    fn visit_encoded(&self, call: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.visit(call, each)
    }

    fn clear_local(&self) {
        self.local.0.replace(Local::new(self.mail().budget()));
    }
}

impl<T: Record> Insert<T> for Bag<T> {
    #[inline(always)]
    fn insert_record(&self, record: &Item<T>) -> Result<()> {
        self.insert(record)
    }
}
