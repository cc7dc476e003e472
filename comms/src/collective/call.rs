//! One collective call on one rank: its messages, and running it to its end.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{Excerpt, without_modules};
use crate::engine::{Group, Origin, Wait};
use crate::error::error;
use crate::flow::Step;
use crate::payload::Joiner;
use crate::protocol::piece::{Piece, Postmark};
use crate::protocol::sites::Verb;
use crate::request::{Pending, Request};
use crate::{Budget, Error, Network, Rank, Result};

pub(super) struct Call {
    net: Network,
    origin: Rc<Origin>,
    /// How many the group has had before.
    number: u64,
    signature: u32,
    /// For reports: the type, and the length if there is one.
    contents: (&'static str, u64),
    /// Whether the program waits in it.
    is_blocking: bool,
    awaited: Cell<Option<Rank>>,
}

/// Spreads a small number over a word.
#[inline]
fn mix(number: u64) -> u32 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

impl Network {
    /// Begins a call on values of `T`. Its ranks must agree on `root`, and on the number `terms`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn call<T: ?Sized>(&self, verb: Verb, root: Option<Rank>, terms: u64) -> Result<Call> {
        self.engine.check_idle()?;
        let root = root.map(|root| self.member(root)).transpose()?.map_or(0, |root| u64::from(root.0) + 1);
        let likeness = xxh3_64(type_name::<T>().as_bytes()) as u32 ^ mix(root);
        let origin = self.engine.origin_of_call(
            &self.group,
            verb,
            likeness,
            self.caller.unwrap_or(Location::caller()),
        )?;
        let number = self.group.started.replace(self.group.started.get() + 1);
        let signature =
            likeness ^ mix(number << 4 | verb as u64).rotate_left(11) ^ mix(terms).rotate_left(22);
        Ok(Call {
            net: self.clone(),
            origin,
            number,
            signature,
            contents: (type_name::<T>(), terms),
            is_blocking: true,
            awaited: Cell::new(None),
        })
    }
}

impl Call {
    #[inline]
    pub(super) fn group(&self) -> &Group {
        &self.net.group
    }

    #[inline]
    pub(super) fn budget(&self) -> &Budget {
        &self.net.engine.budget
    }

    #[inline]
    pub(super) fn here(&self) -> Rank {
        self.group().here
    }

    #[inline]
    pub(super) fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.group().len()).map(Rank::new)
    }

    #[inline]
    pub(super) fn others(&self) -> impl Iterator<Item = Rank> {
        self.ranks().filter(|&rank| rank != self.here())
    }

    /// Sends `bytes`, which are made of `element`s. It waits while the receiver has a window of
    /// messages to read.
    #[inline(always)]
    pub(super) fn send<'a>(
        &'a self,
        to: Rank,
        bytes: &'a [u8],
        element: Option<usize>,
    ) -> impl Future<Output = Result<()>> {
        self.send_within(self.group().queue.window(), to, bytes, element)
    }

    #[inline(always)]
    pub(super) fn send_within<'a>(
        &'a self,
        window: usize,
        to: Rank,
        bytes: &'a [u8],
        element: Option<usize>,
    ) -> impl Future<Output = Result<()>> {
        let (engine, to) = (&self.net.engine, self.net.world_rank(to));
        let postmark = Postmark { site: self.origin.site, signature: self.signature, wants_receipt: false };
        let mut transfer =
            engine.begin_message((&self.group().queue, &self.origin.label), to, postmark, (bytes, element));
        poll_fn(
            #[inline(always)]
            move |_| self.until(to, engine.send_pieces(&mut transfer, window)),
        )
    }

    /// Gives `take` the next message from a rank, in excerpts of whole `element`s.
    #[inline(always)]
    pub(super) fn receive(
        &self,
        from: Rank,
        element: Option<usize>,
        mut take: impl FnMut(Excerpt<'_>) -> Result<()>,
    ) -> impl Future<Output = Result<()>> {
        let (from, mut joiner) = (self.net.world_rank(from), Joiner::new(element, self.budget()));
        poll_fn(
            #[inline(always)]
            move |_| {
                let (queue, sender) = ((&*self.group().queue, &*self.origin.label), Cell::new(Some(from)));
                let take = |piece: Piece<'_>| self.check(piece).and_then(|()| joiner.add(piece, &mut take));
                self.until(from, self.net.engine.receive_pieces(queue, &sender, self.is_blocking, take))
            },
        )
    }

    #[inline(always)]
    fn until(&self, peer: Rank, is_done: Result<bool>) -> Poll<Result<()>> {
        if is_done? {
            return Poll::Ready(Ok(()));
        }
        self.awaited.set(Some(peer));
        Poll::Pending
    }

    #[inline(always)]
    fn check(&self, piece: Piece<'_>) -> Result<()> {
        if piece.postmark.signature != self.signature {
            return Err(self.mismatch(piece.from, piece.postmark));
        }
        self.group().check_site(&self.origin, piece)
    }

    #[cold]
    fn mismatch(&self, rank: Rank, Postmark { site, .. }: Postmark) -> Error {
        let own = &self.origin.label;
        let ours = match (without_modules(self.contents.0), self.contents.1) {
            (name, length @ 1..=0xffff_ffff_ffff) => format!("{name} of length {length}"),
            (name, _) => name,
        };
        let hint = match site.has_verb_of(self.origin.site) {
            true => format!(
                ", with another root, after another number of calls, or on something other than {ours}"
            ),
            false => String::new(),
        };
        let theirs = site.describe(Some(own.location));
        error!(
            Mismatch,
            "where rank {} has {own}, rank {rank} has {theirs}{hint}; every rank must make the same calls in the \
             same order",
            self.net.engine.here
        )
    }

    /// A mistake that only shows once the call is under way, and so fails the job.
    #[cold]
    pub(super) fn misuse(&self, problem: impl std::fmt::Display) -> Error {
        error!(Usage, "{problem}, in {}", self.origin.label)
    }

    /// The next of the parts that the caller gives, one for each rank.
    #[inline(always)]
    pub(super) fn next_part<P>(&self, parts: &mut impl Iterator<Item = P>, rank: Rank) -> Result<P> {
        let (part, ranks) = (parts.next(), self.group().len());
        let is_too_long = rank.index() + 1 == ranks && parts.next().is_some();
        let given = || if is_too_long { "more".to_owned() } else { rank.to_string() };
        part.filter(|_| !is_too_long).ok_or_else(|| {
            self.misuse(format_args!("{ranks} ranks need a part each, but there are {}", given()))
        })
    }

    fn goal(&self) -> String {
        let peer = self.awaited.get().map_or("an earlier call".to_owned(), |rank| format!("rank {rank}"));
        format!("{peer} in {}{}", self.origin.label, self.group().sites.borrow().hint())
    }

    /// A group's calls take turns, so that their messages come in the order that they are asked for.
    #[inline(always)]
    fn poll<R>(&self, body: Pin<&mut (impl Future<Output = Result<R>> + ?Sized)>) -> Result<Option<R>> {
        let finished = &self.group().finished;
        if finished.get() != self.number {
            return Ok(None);
        }
        let Poll::Ready(result) = body.poll(&mut Context::from_waker(Waker::noop())) else { return Ok(None) };
        finished.set(self.number + 1);
        result.map(Some)
    }

    /// Waits until `body` is done and all has left, so that no peer waits while this rank computes.
    #[inline(always)]
    pub(super) fn run<R>(&self, body: impl AsyncFnOnce(&Self) -> Result<R>) -> Result<R> {
        let (engine, mut body, mut result) = (&self.net.engine, pin!(body(self)), None);
        engine.block(Some(&self.origin.label), Wait::Call(&|| self.goal()), || {
            result = engine.guarded(|| self.poll(body.as_mut()))?;
            Ok(result.is_some())
        })?;
        engine.finish_call(&self.group().members)?;
        Ok(result.expect("the wait ended when it was done"))
    }

    /// Leaves `body` to the pump.
    pub(super) fn start<R: 'static>(
        self,
        body: impl AsyncFnOnce(&Self) -> Result<R> + 'static,
    ) -> Result<Request<R>> {
        let call = Rc::new(Self { is_blocking: false, ..self });
        let (engine, label, own) = (&call.net.engine, &call.origin.label, call.clone());
        let body: Body<R> = Box::pin(async move { body(&own).await });
        let started =
            Rc::new(Started { call: call.clone(), body: RefCell::new(Some(body)), result: Cell::new(None) });
        call.group().in_background.replace(Some(label.clone()));
        if !started.poll()? {
            let started = started.clone();
            let chore = move || Ok(if started.poll()? { Step::Done } else { Step::Waiting });
            engine.add_chore(label.clone(), Box::new(chore), false);
        }
        Ok(Request::new(&call.net, started))
    }
}

type Body<R> = Pin<Box<dyn Future<Output = Result<R>>>>;

struct Started<R> {
    call: Rc<Call>,
    /// `None` once it is done.
    body: RefCell<Option<Body<R>>>,
    result: Cell<Option<R>>,
}

impl<R> Pending<R> for Rc<Started<R>> {
    fn poll(&self) -> Result<bool> {
        let slot = &mut *self.body.borrow_mut();
        if let Some(body) = slot
            && let Some(result) = self.call.net.engine.shielded(|| self.call.poll(body.as_mut()))?
        {
            self.result.set(Some(result));
            *slot = None;
        }
        Ok(slot.is_none())
    }

    fn goal(&self) -> String {
        self.call.goal()
    }

    fn take(&self) -> R {
        self.result.take().expect("it is complete")
    }

    fn wait(&self, net: &Network) -> Result<R> {
        net.engine.block(Some(&self.call.origin.label), Wait::Call(&|| self.goal()), || self.poll())?;
        net.engine.finish_call(&self.call.group().members).map(|()| self.take())
    }
}

/// Runs a rank's sends and its receives at once, since its peers may be sending to it too.
#[inline]
pub(super) async fn both<R>(
    sending: impl Future<Output = Result<()>>,
    receiving: impl Future<Output = Result<R>>,
) -> Result<R> {
    let (mut sending, mut receiving) = (pin!(sending), pin!(receiving));
    let (mut has_sent, mut received) = (false, None);
    poll_fn(|context| {
        has_sent = has_sent || sending.as_mut().poll(context)?.is_ready();
        if received.is_none()
            && let Poll::Ready(value) = receiving.as_mut().poll(context)?
        {
            received = Some(value);
        }
        received.take_if(|_| has_sent).map_or(Poll::Pending, |value| Poll::Ready(Ok(value)))
    })
    .await
}
