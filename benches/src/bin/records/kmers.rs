//! Counting k-mers, most of which are distinct.

use rankflow::pipeline::Pipeline;
use rankflow::{Network, Result};

use crate::{measure, mix, own_part};

const K: usize = 31;
const READ: u64 = 150;

fn canonical_kmers(read: &[u8]) -> impl Iterator<Item = u64> {
    let (mut forward, mut reverse) = (0, 0);
    let roll = move |base: &u8| {
        let code = u64::from(base >> 1 & 3);
        forward = (forward << 2 | code) & ((1 << (2 * K)) - 1);
        reverse = reverse >> 2 | (code ^ 2) << (2 * (K - 1));
        forward.min(reverse)
    };
    read.iter().map(roll).enumerate().filter_map(|(at, kmer)| (at >= K - 1).then_some(kmer))
}

pub(crate) fn count(net: &Network, reads: u64) -> Result<()> {
    let read = |number: u64| {
        let start = mix(!number) % (40 * reads);
        Vec::from_iter((start..start + READ).map(|at| b"ACGT"[mix(at) as usize & 3]))
    };
    let (own, mut checksum) = (Vec::from_iter(own_part(net, reads).map(read)), 0_u64);
    let work = || {
        let kmers = Pipeline::new(net).generate(|_| &own).flat_map(|read| canonical_kmers(read));
        kmers
            .counts()
            .for_each(|(kmer, count)| checksum = checksum.wrapping_add(kmer.wrapping_mul(count * count)))
            .run()?;
        Ok(checksum)
    };
    measure(net, work, Ok)
}
