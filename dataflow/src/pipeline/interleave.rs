//! Reading a task's splits by turns: always the one that is furthest behind in event time, or else the oldest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::time::Duration;

use super::Form;
use super::convert::Convert;
use super::downstream::Downstream;
use super::looks::Looks;
use super::signal::{DAWN, Pace, Signal, SplitId, SplitNews, Stamp, Time};
use super::sources::Source;
use crate::files::{Change, Shards, Splits};
use crate::snapshot::Snapshot;
use crate::{Network, Result, Step};

pub(super) struct Interleaved<F, D, C> {
    shards: D,
    convert: C,
    /// Those that may have records, by their watermarks.
    ready: BTreeSet<(Time, u32)>,
    /// Those that had none, with their watermarks.
    dry: BTreeMap<u32, Time>,
    /// The live ones that are not idle.
    wakeful: BTreeMap<u32, Looks>,
    live: BTreeSet<u32>,
    /// The greatest watermark so far, at which an idle split takes its turns.
    greatest: Time,
    unsent: VecDeque<Signal>,
    has_begun: bool,
    changes: Vec<(u32, Change)>,
    idle_after: Duration,
    net: Network,
    format: PhantomData<fn(F)>,
}

impl<F: Splits, D: Shards<F>, C> Interleaved<F, D, C> {
    pub(super) fn new(net: &Network, shards: D, convert: C, idle_after: Duration) -> Self {
        Self {
            shards,
            convert,
            ready: BTreeSet::new(),
            dry: BTreeMap::new(),
            wakeful: BTreeMap::new(),
            live: BTreeSet::new(),
            greatest: DAWN,
            unsent: VecDeque::new(),
            has_begun: false,
            changes: Vec::new(),
            idle_after,
            net: net.clone(),
            format: PhantomData,
        }
    }

    fn look(&mut self) -> Result<()> {
        self.shards.look(&mut self.changes)?;
        for (split, change) in self.changes.drain(..) {
            let Change::Appeared { is_live } = change else {
                self.ready.extend(self.dry.remove(&split).map(|watermark| (watermark, split)));
                continue;
            };
            self.ready.insert((DAWN, split));
            self.unsent.push_back(Signal::Split(SplitId::numbered(split), SplitNews::Opened));
            if is_live {
                self.live.insert(split);
                self.wakeful.insert(split, Looks::default());
            }
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            let news = if D::IS_ENDLESS { SplitNews::Idle } else { SplitNews::Ended };
            self.unsent.push_back(Signal::Split(SplitId::WHOLE, news));
        }
        Ok(())
    }

    /// For a split that is dry, or has just been read.
    fn note_try<T: Form + ?Sized>(&mut self, split: u32, is_dry: bool, sink: &mut impl Downstream<T>) {
        let (Some(looks), id) = (self.wakeful.get_mut(&split), SplitId::numbered(split)) else { return };
        if sink.advise(id).reading.is_none_or(|reading| reading.is_idle) {
            self.wakeful.remove(&split);
        } else if is_dry && self.shards.quiet_for(split) >= self.idle_after {
            self.unsent.push_back(Signal::Split(id, SplitNews::Idle));
        } else {
            self.unsent.push_back(Signal::Split(id, looks.news(self.net.now(), is_dry)));
        }
    }
}

impl<T: Form + ?Sized, F: Splits + 'static, D: Shards<F>, C: Convert<F, T>> Source<T>
    for Interleaved<F, D, C>
{
    const HAS_SPLITS: bool = true;

    #[inline]
    fn pour_while<K: Downstream<T>>(
        &mut self,
        sink: &mut K,
        mut go_on: impl FnMut(&K) -> bool,
    ) -> Result<Step> {
        self.look()?;
        for split in Vec::from_iter(self.wakeful.keys().copied().filter(|split| self.dry.contains_key(split)))
        {
            self.note_try(split, true, sink);
        }
        while let Some(signal) = self.unsent.pop_front() {
            sink.signal(signal)?;
            if sink.is_behind() {
                return Ok(Step::Working);
            }
        }
        let mut step = Step::Waiting;
        while step == Step::Waiting {
            let Some(&(watermark, first)) = self.ready.first() else {
                return Ok(if self.dry.is_empty() && !D::IS_ENDLESS { Step::Done } else { Step::Waiting });
            };
            let advice = sink.advise(SplitId::numbered(first));
            if advice.pace == Pace::Wait {
                return Ok(Step::Waiting);
            }
            // If more overlap in time than can be open, some have to run ahead.
            let stand_in =
                self.shards.stand_in(first).and_then(|other| self.ready.iter().find(|it| it.1 == other));
            let place = stand_in.copied().unwrap_or((watermark, first));
            let (split, stamp) = (place.1, Stamp { split: SplitId::numbered(place.1), ..Stamp::NONE });
            let is_first_look = place.0 == DAWN && advice.reading.is_some();
            let before = sink.advise(stamp.split).reading;
            step = self.shards.read(split, &mut |record| {
                sink.push(self.convert.convert(record)?, stamp)?;
                Ok(go_on(sink) && !(is_first_look && sink.advise(stamp.split).reading != before))
            })?;
            self.ready.remove(&place);
            let after = sink.advise(stamp.split).reading;
            if self.live.contains(&split) && after != before {
                self.wakeful.entry(split).or_default();
            }
            let mut watermark = after.map_or(DAWN, |reading| reading.watermark);
            self.greatest = self.greatest.max(watermark);
            if self.live.contains(&split) && !self.wakeful.contains_key(&split) {
                watermark = self.greatest;
            }
            match step {
                Step::Waiting => {
                    self.dry.insert(split, watermark);
                    self.note_try(split, true, sink);
                }
                Step::Working => {
                    self.ready.insert((watermark, split));
                    self.note_try(split, false, sink);
                    if is_first_look && watermark > DAWN {
                        self.shards.set_aside(split);
                    }
                }
                Step::Done => {
                    self.live.remove(&split);
                    self.wakeful.remove(&split);
                    self.unsent.push_back(Signal::Split(stamp.split, SplitNews::Ended));
                }
            }
        }
        Ok(Step::Working)
    }

    fn persist(&mut self, state: &mut Snapshot, _: u64) -> Result<()> {
        self.shards.persist(state)
    }

    fn places(&self) -> Option<Vec<String>> {
        Some(self.shards.places())
    }
}
