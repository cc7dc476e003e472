//! Sets that can be joined: a forest whose links are made by mail.
//!
//! A parent comes before its children in an order that is random, which keeps the trees shallow. So the root of a
//! set is the same however its links arrive.

use std::cell::Cell;
use std::rc::Rc;

use rankflow_comms::mail::{Access, Address, MailStream};

use super::{Container, Counter, Insert, Map, Placement, Posted};
use crate::codec::{Item, decode, item, key_hash};
use crate::store::Keep;
use crate::{Network, Record, Result};

/// Members in sets that can be joined, also called union-find. The members are spread over the ranks by their hashes,
/// and spill at the budget.
///
/// One member of each set is its *root*. Which one does not depend on the ranks, or on the order of the
/// unions. An entry is a member with its root.
pub struct DisjointSet<K> {
    parents: Map<K, K>,
    union: Address,
    /// Whether no link has been made on this rank since each member was given its root for a parent.
    is_flat: Rc<Cell<bool>>,
}

handle!(DisjointSet<K> { parents, union, is_flat });

/// The bits of a hash that do not pick the rank come first, or one rank would have all roots.
#[inline(always)]
fn precedence<K: Record>(member: &K) -> Result<(u64, &K)> {
    Ok((key_hash::<K>(item(member))?.rotate_left(32), member))
}

impl<K: Record + Clone + Ord> DisjointSet<K> {
    /// An empty one on the ranks of `net`. It is collective.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        let (parents, is_flat) = (Map::<K, K>::open::<Self>(net, "disjoint_set")?, Rc::new(Cell::new(true)));
        let (placement, flat) = (parents.entries.placement.clone(), is_flat.clone());
        let union = parents.entries.changing::<K, _>(net, |own| {
            move |local, member, other| {
                let (size, other) = (other.len(), decode::<K>(other)?);
                let join =
                    |one: &K, other: &K| placement.post::<K>(&own, item(one), item(other)).map(|_| Keep::Yes);
                local.update(
                    (member, size),
                    || decode(member.bytes).map(Some),
                    |member, parent| {
                        if other == *parent || other == *member {
                            return Ok(Keep::Yes);
                        } else if precedence(parent)? < precedence(&other)? {
                            return join(&other, parent);
                        }
                        flat.set(false);
                        // The old parent is joined to the new. If there was none, the new one must be a member.
                        let old = std::mem::replace(parent, other);
                        join(if old == *member { parent } else { &old }, parent)
                    },
                )
            }
        })?;
        parents.mail().quiet("new").map(|()| Self { parents, union, is_flat })
    }

    /// Adds `member` in a set of its own, unless it is there.
    #[inline]
    #[track_caller]
    pub fn insert(&self, member: &Item<K>) -> Result<()> {
        self.union(member, member)
    }

    /// Joins the sets of two members, and adds either if it is new. That takes several hops, so only a call that
    /// is collective, or follows [`quiet`](Network::quiet), is sure to see it.
    #[inline(always)]
    #[track_caller]
    pub fn union(&self, one: &Item<K>, other: &Item<K>) -> Result<()> {
        self.parents.entries.post::<K>(&self.union, one, other)
    }

    /// The root of `member`, if that is one. It waits for a few round trips; for many members, ask
    /// [`roots`](Self::roots).
    #[track_caller]
    pub fn find(&self, member: &Item<K>) -> Result<Option<K>> {
        let (mut known, mut parent) = (None, self.parents.get(member)?);
        while let Some(next) = parent.filter(|parent| known.as_ref() != Some(parent)) {
            parent = self.parents.get(item(&next))?;
            known = Some(next);
        }
        Ok(known)
    }

    /// Gives every member its root for a parent. Each pass halves the depth.
    #[track_caller]
    fn flatten(&self) -> Result<()> {
        let (mail, parents) = (self.mail(), &self.parents);
        mail.quiet("flatten")?;
        while !mail.net().allreduce(self.is_flat.get(), |one, other| one & other)? {
            mail.visit("flatten", Access::Tidy, || {
                self.is_flat.set(true);
                let mut lookups = parents.lookups(|(member, parent): (K, K), above: Option<K>| {
                    let Some(above) = above.filter(|above| *above != parent) else { return Ok(()) };
                    self.is_flat.set(false);
                    parents.insert(item(&member), item(&above))
                });
                parents.entries.for_each_local(|member, parent| {
                    if member == parent {
                        Ok(())
                    } else {
                        lookups.ask(item(parent), (member.clone(), parent.clone()))
                    }
                })?;
                lookups.finish()
            })?;
        }
        Ok(())
    }

    /// Calls `each` with the members of this rank and their roots, as [`Map::for_each`] does. It is collective.
    #[track_caller]
    pub fn for_each(&self, each: impl FnMut(&K, &K) -> Result<()>) -> Result<()> {
        self.flatten()?;
        self.parents.for_each(each)
    }

    /// A new map from each member to its root. It is collective.
    #[track_caller]
    pub fn roots(&self) -> Result<Map<K, K>> {
        let roots = Map::new(self.mail().net())?;
        self.for_each(|member, root| roots.insert(item(member), item(root))).map(|()| roots)
    }

    /// A new counter of the members of each root. Its `len` is the number of sets, and its `top` are the
    /// largest. It is collective.
    #[track_caller]
    pub fn sizes(&self) -> Result<Counter<K>> {
        let sizes = Counter::new(self.mail().net())?;
        self.for_each(|_, root| sizes.insert(item(root))).map(|()| sizes)
    }

    growing!(sets => sets.parents.entries.local_len().0);
}

impl<K: Record + Clone + Ord> Posted for DisjointSet<K> {
    fn mail(&self) -> &MailStream {
        self.parents.mail()
    }
}

impl<K: Record + Clone + Ord> Container for DisjointSet<K> {
    type Entry = (K, K);

    fn kind(&self) -> String {
        "DisjointSet".to_owned()
    }

    fn visit_encoded(&self, call: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.flatten()?;
        self.parents.visit_encoded(call, each)
    }

    fn clear_local(&self) {
        self.parents.clear_local();
    }
}

impl<K: Record + Clone + Ord> Insert<(K, K)> for DisjointSet<K> {
    #[inline(always)]
    fn insert_record(&self, (one, other): &(K, K)) -> Result<()> {
        self.union(item(one), item(other))
    }
}
