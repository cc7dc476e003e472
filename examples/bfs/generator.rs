//! Graph500's Kronecker generator. Each edge depends only on its number, so the graph is the same on any ranks.

use fastrand::Rng;

/// How likely an edge is to lie in each quarter of the matrix, summed: 0.57, 0.19, 0.19 and the rest.
const QUARTERS: [f32; 3] = [0.57, 0.76, 0.95];

pub(crate) fn edge(scale: u32, number: u64) -> [u32; 2] {
    let (mut random, mut ends) = (Rng::with_seed(Rng::with_seed(number).u64(..)), [0; 2]);
    for _ in 0..scale {
        let lot = random.f32();
        let quarter = QUARTERS.iter().filter(|&&limit| lot >= limit).count() as u32;
        ends = [2 * ends[0] + quarter / 2, 2 * ends[1] + quarter % 2];
    }
    ends.map(|vertex| scrambled(scale, vertex))
}

/// A permutation of the vertices, so that a number says nothing of a degree.
fn scrambled(scale: u32, vertex: u32) -> u32 {
    [0x9e37_79b1_u32, 0x85eb_ca6b].into_iter().fold(vertex, |vertex, odd| {
        let product = (vertex + 1).wrapping_mul(odd) % (1 << scale);
        product ^ product >> scale.div_ceil(2)
    })
}
