//! `trace.json`: the timeline, in the Trace Event Format that Perfetto opens.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::{Value, json};

use super::digest::{ACTIVITIES, split};
use crate::Result;
use crate::statistics::{OperationStatistics, Profile, RankStatistics};

/// Of each rank's operations only the longest are shown, so that all ranks' stay about this few.
const MOST_OPERATIONS: usize = 16_384;

#[derive(Serialize)]
struct Trace<'p> {
    #[serde(rename = "traceEvents")]
    events: Vec<Event<'p>>,
}

/// Times are whole microseconds, since rounding would make neighbours overlap.
#[derive(Default, Serialize)]
struct Event<'p> {
    name: &'p str,
    #[serde(rename = "ph")]
    phase: char,
    #[serde(rename = "pid")]
    process: u32,
    #[serde(rename = "tid")]
    thread: u32,
    #[serde(rename = "ts")]
    start: u64,
    #[serde(rename = "dur", skip_serializing_if = "Option::is_none")]
    length: Option<u64>,
    #[serde(flatten)]
    more: Option<Value>,
}

pub(super) fn render(profile: &Profile) -> Result<Vec<u8>> {
    let events = profile.statistics.iter().flat_map(|rank| {
        // A viewer takes process 0 for the system's idle task.
        let process = rank.rank + 1;
        let events =
            names(rank).chain(activities(rank)).chain(operations(rank, MOST_OPERATIONS / profile.ranks));
        events.map(move |event| Event { process, thread: process, ..event })
    });
    Ok(serde_json::to_vec(&Trace { events: events.collect() })?)
}

fn names(rank: &RankStatistics) -> impl Iterator<Item = Event<'_>> {
    [("process_name", format!("rank {} on {}", rank.rank, rank.host)), ("thread_name", "time".to_owned())]
        .map(|(name, value)| Event {
            name,
            phase: 'M',
            more: Some(json!({"args": {"name": value}})),
            ..Event::default()
        })
        .into_iter()
}

/// Only the sum of each activity in a step is known, so they stand one after the other there.
fn activities(rank: &RankStatistics) -> Vec<Event<'_>> {
    let (mut events, mut now) = (Vec::<Event<'_>>::new(), 0);
    for (name, time) in rank.timeline.iter().flat_map(|step| ACTIVITIES.into_iter().zip(split(step))) {
        let start = micros(now);
        now += time;
        match events.last_mut() {
            _ if micros(now) == start => {}
            Some(last) if last.name == name => last.length = Some(micros(now) - last.start),
            _ => events.push(Event {
                name,
                phase: 'X',
                start,
                length: Some(micros(now) - start),
                ..Event::default()
            }),
        }
    }
    events
}

/// Operations overlap freely, which only asynchronous events may.
fn operations(rank: &RankStatistics, most: usize) -> impl Iterator<Item = Event<'_>> {
    let last = rank.times.iter().flat_map(split).sum();
    let end = move |operation: &OperationStatistics| {
        if operation.ended_at == 0 { last } else { operation.ended_at }
    };
    let mut longest: Vec<_> = rank.operations.iter().collect();
    longest.sort_by_key(|operation| Reverse(end(operation).saturating_sub(operation.opened_at)));
    longest.into_iter().take(most).enumerate().flat_map(move |(id, operation)| {
        let counts = json!({
            "kind": operation.kind,
            "records_sent": operation.records_sent,
            "records_received": operation.records_received,
        });
        [('b', operation.opened_at, counts), ('e', end(operation), json!({}))].map(|(phase, time, args)| {
            let more = Some(json!({"cat": "operation", "id2": {"local": format!("{id:#x}")}, "args": args}));
            Event { name: &operation.name, phase, start: micros(time), more, ..Event::default() }
        })
    })
}

fn micros(nanoseconds: u64) -> u64 {
    nanoseconds / 1000
}
