//! Groups of ranks. The ranks of one open the same things and make the same calls, in one order.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::ptr;
use std::rc::Rc;

use hashbrown::HashTable;
use rankflow_proto::Descriptor;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Engine, MessageQueue};
use crate::flow::Label;
use crate::ids::name_ranks;
use crate::protocol::piece::Piece;
use crate::protocol::schedule::Schedule;
use crate::protocol::sites::{MOST_SITES, Site, Sites, Verb};
use crate::protocol::tree::Tree;
use crate::{Rank, Result};

/// The bounds of what a rank may send another in collective calls before that has received it.
const WINDOWS: (usize, usize) = (16 << 10, 8 << 20);

/// By their ids. Groups of the same ranks in the same order are one.
pub(super) type Groups = BTreeMap<u64, Rc<Group>>;

pub(crate) struct Group {
    pub(crate) id: u64,
    /// This rank's number in it.
    pub(crate) here: Rank,
    /// The job's numbers of its ranks.
    pub(crate) members: Vec<Rank>,
    /// Its numbers, in the order of the job's.
    by_member: Vec<Rank>,
    /// The host of each, numbered from 0 among its own.
    pub(crate) hosts: Vec<usize>,
    /// For reports: which it is, or nothing for the whole job.
    pub(crate) in_words: Rc<str>,
    /// How many edges and channels this rank has opened on it.
    opened: Cell<u64>,
    /// How many collective calls this rank has started, and finished. They run one at a time.
    pub(crate) started: Cell<u64>,
    pub(crate) finished: Cell<u64>,
    /// The last that it has started without waiting.
    pub(crate) in_background: RefCell<Option<Rc<Label>>>,
    pub(crate) queue: Rc<MessageQueue>,
    pub(crate) sites: RefCell<Sites>,
    origins: RefCell<HashTable<(Verb, Rc<Origin>)>>,
    /// By their roots.
    trees: Vec<OnceCell<Box<Branches>>>,
    /// For whole values, and for vectors in portions.
    schedules: [OnceCell<Schedule>; 2],
}

/// This rank's neighbours in a [`Tree`].
pub(crate) struct Branches {
    pub(crate) parent: Option<Rank>,
    pub(crate) children: Vec<Rank>,
}

/// Where this rank opened a channel, or makes a collective call.
pub(crate) struct Origin {
    pub(crate) site: Site,
    /// A hash of the type, and of the root if there is one.
    pub(crate) likeness: u32,
    pub(crate) label: Rc<Label>,
}

impl Group {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn is_world(&self) -> bool {
        self.in_words.is_empty()
    }

    /// Its number for one of the job's ranks that is in it.
    #[inline]
    pub(crate) fn number_of(&self, member: Rank) -> Rank {
        self.by_member
            [self.by_member.partition_point(|rank| self.members[rank.index()] < member).min(self.len() - 1)]
    }

    #[inline]
    pub(crate) fn branches(&self, root: Rank) -> &Branches {
        self.trees[root.index()].get_or_init(|| {
            let tree = Tree { here: self.here, root, ranks: self.len() };
            Box::new(Branches { parent: tree.parent(), children: tree.children().collect() })
        })
    }

    /// An allreduce from the ranks of `leaves` to all.
    pub(crate) fn schedule_from(&self, leaves: &[Rank], splits: bool) -> Schedule {
        let mut by_host: Vec<_> = (0..self.len()).map(Rank::new).collect();
        by_host.sort_by_key(|rank| self.hosts[rank.index()]);
        Schedule::new(leaves, &by_host, self.here, splits)
    }

    /// An allreduce with one leaf on each rank.
    #[inline]
    pub(crate) fn schedule(&self, splits: bool) -> &Schedule {
        let new = || self.schedule_from(&Vec::from_iter((0..self.len()).map(Rank::new)), splits);
        self.schedules[usize::from(splits)].get_or_init(new)
    }

    pub(super) fn unfinished_call(&self) -> Option<String> {
        let label = self.in_background.borrow().clone().filter(|_| self.finished < self.started)?;
        Some(format!("the end of {label}"))
    }

    /// The places of this rank's calls, whose files another rank's may share.
    pub(super) fn locations(&self) -> Vec<&'static Location<'static>> {
        self.origins.borrow().iter().map(|(_, origin)| origin.label.location).collect()
    }

    /// Checks that a message from elsewhere in the program is not meant for another call.
    #[inline(always)]
    pub(crate) fn check_site(&self, own: &Origin, Piece { from, postmark, .. }: Piece<'_>) -> Result<()> {
        if postmark.site == own.site {
            return Ok(());
        }
        self.sites.borrow_mut().meet(&own.label, from, postmark.site, own.likeness)
    }
}

impl Engine {
    /// The group of `members`, of which this rank is number `here`.
    pub(crate) fn group(&self, members: Vec<Rank>, here: Rank) -> Rc<Group> {
        let id = xxh3_64(bytemuck::cast_slice(&members));
        self.groups
            .borrow_mut()
            .entry(id)
            .or_insert_with(|| Rc::new(self.new_group(id, members, here)))
            .clone()
    }

    fn new_group(&self, id: u64, members: Vec<Rank>, here: Rank) -> Group {
        let mut by_member: Vec<_> = (0..members.len()).map(Rank::new).collect();
        by_member.sort_by_key(|rank| members[rank.index()]);
        let mut hosts: Vec<_> = members.iter().map(|rank| self.layout.hosts[rank.index()]).collect();
        let mut distinct = hosts.clone();
        distinct.sort_unstable();
        distinct.dedup();
        hosts.iter_mut().for_each(|host| *host = distinct.partition_point(|other| other < host));
        let is_world = members.len() == self.layout.ranks() && members.is_sorted();
        let in_words = if is_world {
            String::new()
        } else {
            format!(" on {}", name_ranks(bytemuck::cast_slice(&members)))
        };
        let window = (self.settings.least_memory() / 8 / members.len()).clamp(WINDOWS.0, WINDOWS.1);
        Group {
            queue: self.open_message_queue(id, window, None),
            in_words: in_words.into(),
            opened: Cell::new(0),
            started: Cell::new(0),
            finished: Cell::new(0),
            in_background: RefCell::default(),
            sites: RefCell::new(Sites::new(self.here)),
            origins: RefCell::default(),
            trees: members.iter().map(|_| OnceCell::new()).collect(),
            schedules: Default::default(),
            id,
            here,
            members,
            by_member,
            hosts,
        }
    }

    /// Gives an edge or a channel its number and its id, and tells the group's tree of it. `shape`
    /// is a hash of all that the ranks must agree on.
    pub(crate) fn announce(
        &self,
        group: &Group,
        label: &Label,
        shape: u64,
        words: Descriptor,
    ) -> Result<(u64, u64)> {
        let number = group.opened.replace(group.opened.get() + 1);
        let id = xxh3_64_with_seed(bytemuck::bytes_of(&[group.id, number]), shape);
        let (location, in_group) =
            (format!("{}:{}", label.location.file(), label.location.line()), group.in_words.to_string());
        let own =
            Descriptor { id, group: group.id, number, in_group, location, name: label.name.clone(), ..words };
        let Branches { parent, children } = group.branches(Rank::ROOT);
        let neighbours: Vec<_> =
            parent.iter().chain(children).map(|rank| group.members[rank.index()]).collect();
        self.guarded(|| {
            self.with_control(|control| control.agreement.open(own, &neighbours, &mut control.mail))
        })?;
        Ok((number, id))
    }

    /// Notes a channel or a collective call, so that it cannot be taken for another.
    pub(crate) fn origin(
        &self,
        group: &Group,
        verb: Verb,
        likeness: u32,
        label: Rc<Label>,
    ) -> Result<Origin> {
        let site = Site::new(verb, label.name.as_deref(), label.location);
        let noted = group.sites.borrow_mut().note(site, likeness, &label);
        noted.map(|()| Origin { site, likeness, label }).map_err(|error| self.fail_later(error))
    }

    /// Like [`origin`](Self::origin), for a call that may be in a loop.
    #[inline(always)]
    pub(crate) fn origin_of_call(
        &self,
        group: &Group,
        verb: Verb,
        likeness: u32,
        location: &'static Location<'static>,
    ) -> Result<Rc<Origin>> {
        let is_same = |(own, origin): &(Verb, Rc<Origin>)| {
            *own == verb && origin.likeness == likeness && ptr::eq(origin.label.location, location)
        };
        if let Some((_, known)) = group.origins.borrow().find(hash_of(location, likeness), is_same) {
            return Ok(known.clone());
        }
        self.new_origin(group, verb, likeness, location)
    }

    #[cold]
    fn new_origin(
        &self,
        group: &Group,
        verb: Verb,
        likeness: u32,
        location: &'static Location<'static>,
    ) -> Result<Rc<Origin>> {
        let label = Label { participle: "called", ..self.label(group, verb.name(), None, location) };
        let (origin, origins) =
            (Rc::new(self.origin(group, verb, likeness, Rc::new(label))?), &mut *group.origins.borrow_mut());
        if origins.len() < MOST_SITES {
            let hash = |(_, origin): &(Verb, Rc<Origin>)| hash_of(origin.label.location, origin.likeness);
            origins.insert_unique(hash_of(location, likeness), (verb, origin.clone()), hash);
        }
        Ok(origin)
    }
}

#[inline]
fn hash_of(location: &Location<'_>, likeness: u32) -> u64 {
    u64::from(location.line() ^ likeness).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
