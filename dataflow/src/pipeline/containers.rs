//! From streams to containers and back, and containers in checkpoints.
//!
//! A checkpoint has a container's entries as a cached set, which any ranks can insert again.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::cached_records::CachedRecords;
use super::checkpoint::{OutputId, RoundState, Rounds};
use super::form::peek;
use super::stream::About;
use super::{Cached, Flow, Job, Pipeline, Sendable, Stream};
use crate::codec::{Encoded, Shape, decode, item};
use crate::containers::{Container, Insert, clear};
use crate::snapshot::damaged;
use crate::{Bytes, Context, Mailbox, Record, Result};

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Inserts each record into a container: pairs into a map or a multimap, keys into a set or a counter,
    /// indexes with their elements into an array, and so on. An [`Updater`](crate::containers::Updater) takes
    /// keys with arguments. All are there when the job has ended.
    #[track_caller]
    pub fn insert_into<C: Insert<T::Owned>>(self, container: &C) -> Job<'r, ()> {
        let (own, container, location) = (container.clone(), container.clone(), Location::caller());
        let step = move || format!("the `insert_into` at {}:{}", location.file(), location.line());
        let Some(checkpoints) = self.about.pipeline.checkpoints.clone() else {
            let insert = self
                .try_for_each(move |record| own.insert_record(peek::<T>(&record).item()).with_context(step));
            return insert.then(move |()| container.mail().quiet("insert_into"));
        };
        self.cache_in(false).then(move |cached| {
            checkpoints.hold_for_the_round(cached.contents.records.clone());
            insert_all(&cached.contents.records, &container).with_context(step)
        })
    }
}

#[track_caller]
fn insert_all<T: Record>(records: &CachedRecords, container: &impl Insert<T>) -> Result<()> {
    for own in records.by_task.borrow().values() {
        for block in own.queue.blocks() {
            Encoded::<T>::new(&block?)?
                .iter()
                .try_for_each(|record| container.insert_record(item(&decode::<T>(record)?)))?;
        }
    }
    container.mail().quiet("insert_into")
}

impl Pipeline {
    /// The entries that a container has now, as a stream. Each rank's are dealt to its tasks. It is
    /// collective, and makes a copy, so the job may change the container.
    ///
    /// # Errors
    /// If the container is of another group, or the job fails.
    #[track_caller]
    pub fn entries<'r, C: Container>(
        &self,
        container: &C,
    ) -> Result<Stream<'r, C::Entry, impl Flow<'r, C::Entry> + use<'r, C>>> {
        let (About { node, .. }, pipeline, container) =
            (self.about("entries", false), self.clone(), container.clone());
        node.describe(|| kind_of(&container));
        let memory = (self.net.budget().clone(), true);
        let copy = Cached::<C::Entry>::job(self.clone(), node, memory, false, move |_, records| {
            let records = pipeline.copy_of(&container, records)?;
            Ok(Box::new(|_| Ok(records)))
        });
        Ok(copy.ending_together().run()?.stream())
    }

    /// Puts the entries into `records`. A rank with no task hands its own to one that has.
    #[track_caller]
    fn copy_of<C: Container>(&self, container: &C, records: Rc<CachedRecords>) -> Result<Rc<CachedRecords>> {
        let net = container.mail().net();
        net.check_tasks(&self.tasks)?;
        let (parts, ranks) =
            (RefCell::new(Vec::from_iter(self.tasks.local().map(|_| records.part()))), self.tasks.ranks());
        let dealt = Cell::new(0);
        let keep = |entry: &[u8]| {
            let parts = &mut *parts.borrow_mut();
            dealt.update(|count| count + 1);
            let lot = C::list_of(entry)?.map_or(dealt.get(), xxh3_64) % parts.len() as u64;
            parts[lot as usize].push_encoded::<C::Entry>(entry)
        };
        if ranks.len() == net.ranks() {
            container.visit_encoded("entries", &mut { keep })?;
        } else {
            let host =
                if parts.borrow().is_empty() { ranks[net.rank().index() % ranks.len()] } else { net.rank() };
            net.scope(|scope| {
                let handed = Mailbox::<Bytes>::open(scope, |entry, _| keep(entry))?;
                container.visit_encoded("entries", &mut |entry| handed.post(host, entry))
            })?;
        }
        records.by_task.borrow_mut().extend(self.tasks.local().zip(parts.into_inner()));
        Ok(records)
    }
}

fn kind_of<C: Container>(container: &C) -> String {
    format!("{}<{}>", container.kind(), Shape::of::<C::Entry>())
}

impl Rounds {
    /// Gives `container` the entries that the last saved round had under `name`, in place of its own, and
    /// says whether there was such a round. It is collective.
    ///
    /// # Errors
    /// As [`saved`](Self::saved).
    #[track_caller]
    pub fn restore<C: Container + Insert<<C as Container>::Entry>>(
        &self,
        name: &str,
        container: &C,
    ) -> Result<bool> {
        let found = self.find::<OutputId>(None, name, &kind_of(container))?;
        let Some((checkpoints, id)) = self.pipeline.checkpoints.as_deref().zip(found) else {
            return Ok(false);
        };
        let records = checkpoints.claim_cache(id, false)?;
        if !self.pipeline.tasks.local().all(|task| records.has(task)) {
            return Err(damaged(format_args!("the checkpoint lacks the entries of {name:?}")));
        }
        checkpoints.hold_for_the_round(records.clone());
        clear(container, "restore")?;
        insert_all(&records, container).map(|()| true)
    }
}

impl RoundState {
    /// A container, once all that has been posted to it has been handled. Each checkpoint writes all its entries.
    ///
    /// # Errors
    /// If it is of another group than the pipeline, or the job fails.
    #[track_caller]
    pub fn save_container<C: Container>(&mut self, name: &str, container: &C) -> Result<()> {
        let records =
            self.pipeline.copy_of(container, CachedRecords::on_disk(self.pipeline.net.budget(), 0))?;
        let id = self.hold(records);
        self.containers.push(container.mail().id());
        self.put(None, name, kind_of(container), &id)
    }
}
