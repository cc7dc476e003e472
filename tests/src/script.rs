//! A rank whose only peer is a script of bytes, for feeding the deserializer anything at all.

use std::collections::VecDeque;
use std::time::Duration;

use prost::Message as _;
use rankflow::transport::{BufferPool, Claim, Layout, Transport};
use rankflow::{Batch, Error, ErrorKind, JobError, MpiBuffer, Partition, Rank, Result, Settings};
use rankflow_proto::control::Kind;
use rankflow_proto::{Control, Welcome};

/// What rank 1 receives on operation 0. Operation 1 has records of `[u32; 3]`.
pub type Words = (String, Vec<Option<u16>>);

/// Stands in a buffer for the id of operation 0, and one more for that of operation 1.
const ID: u32 = 0xc4ec_c4e0;

/// One thing that rank 0 sends.
#[derive(Clone, Debug)]
pub enum Line {
    /// A buffer.
    Data(Vec<u8>),
    /// A control message.
    Control(Vec<u8>),
}

/// A segment in the documented format, from task 0 on rank 0 to task 1 on rank 1, in round 0.
pub fn segment(edge: u32, kind: u32, payload: &[u8]) -> Vec<u8> {
    let header = [ID + edge, 0, 0, 1, 0, 1, 0, kind << 28 | payload.len() as u32];
    let mut bytes: Vec<u8> =
        header.iter().flat_map(|word| word.to_le_bytes()).chain(payload.iter().copied()).collect();
    bytes.resize(bytes.len().next_multiple_of(16), 0xee);
    bytes
}

/// Plays `script` to rank 1 of 2, which has the one target of two operations from task 0. Returns
/// the records of the first that it got, and how it failed: at best because the script ran out.
pub fn play(script: Vec<Line>) -> (Vec<Words>, Option<JobError>) {
    let settings = Settings::new().buffer_size(1024).memory(1 << 20).max_message(1 << 16).relay_above(1);
    let layout = Layout {
        transport: "script",
        here: Rank::new(1),
        hosts: [0, 0].into(),
        host_name: "script".to_owned(),
    };
    let mut lines = VecDeque::from(script);
    lines.push_front(Line::Control(Control { kind: Some(Kind::Welcome(Welcome {})) }.encode_to_vec()));
    let most_pumps = 3 * lines.len() + 10;
    let transport = Script {
        pool: layout.pool(&settings),
        layout,
        lines,
        ids: Vec::new(),
        is_welcome: false,
        pumps: 0,
        most_pumps,
    };

    let mut received = Vec::new();
    let result = rankflow::try_run_over(transport, settings, |net| {
        let (sources, targets) = net.plan(2)?.split_at(1);
        net.scope(|scope| {
            let words = Partition::<Words>::between(scope, &sources, &targets).for_each(|_, batch| {
                received.extend(batch.owned());
                Ok(())
            })?;
            let plain = Partition::between(scope, &sources, &targets)
                .fold(|_| 0, |count, batch: Batch<[u32; 3]>| *count += batch.len())?;
            words.finish()?;
            plain.finish().map(drop)
        })
    });
    (received, result.err())
}

/// The transport of a job of one rank.
pub fn alone() -> impl Transport {
    let layout =
        Layout { transport: "script", here: Rank::ROOT, hosts: [0].into(), host_name: "script".to_owned() };
    let (pool, lines, ids) = (layout.pool(&Settings::new()), VecDeque::new(), Vec::new());
    Script { layout, pool, lines, ids, is_welcome: true, pumps: 0, most_pumps: 1000 }
}

struct Script {
    layout: Layout,
    pool: BufferPool,
    lines: VecDeque<Line>,
    ids: Vec<u64>,
    is_welcome: bool,
    pumps: usize,
    most_pumps: usize,
}

impl Transport for Script {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        self.pool.acquire(peer, claim)
    }

    fn send(&mut self, _: Rank, buffer: MpiBuffer) -> Result<()> {
        self.pool.release(buffer);
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        let is_next = |line: &mut Line| matches!(line, Line::Data(_)) && self.ids.len() == 2;
        let Some(Line::Data(mut bytes)) = self.lines.pop_front_if(is_next) else { return Ok(None) };
        for word in bytes.as_chunks_mut::<8>().0 {
            if let Some(id) = self.ids.get(u64::from_le_bytes(*word).wrapping_sub(ID.into()) as usize) {
                *word = id.to_le_bytes();
            }
        }
        let mut buffer = MpiBuffer::with_capacity(bytes.len());
        buffer.space().copy_from_slice(&bytes);
        buffer.set_size(bytes.len());
        Ok(Some(buffer))
    }

    fn release(&mut self, _: MpiBuffer) -> Result<()> {
        Ok(())
    }

    fn send_control(&mut self, _: Rank, message: Vec<u8>) -> Result<()> {
        if let Some(Kind::Opened(edge)) = Control::decode(&message[..])?.kind {
            self.ids.push(edge.id);
        }
        Ok(())
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        self.pumps += 1;
        if self.pumps > self.most_pumps {
            return Err(Error::new(ErrorKind::Transport, "the script has run out"));
        }
        let is_next =
            |line: &mut Line| matches!(line, Line::Control(_)) && (!self.is_welcome || self.ids.len() == 2);
        let Some(Line::Control(bytes)) = self.lines.pop_front_if(is_next) else { return Ok(None) };
        self.is_welcome = true;
        Ok(Some((Rank::ROOT, bytes)))
    }

    fn idle(&mut self, _: Duration, _: Duration) {}

    fn now(&self) -> Duration {
        Duration::from_secs(self.pumps as u64)
    }

    fn peak_bytes(&self) -> usize {
        self.pool.peak_bytes()
    }
}
