//! Credit: how many bytes a sender has out with one receiver, and when that gives them back.

/// The sender's side.
#[derive(Default)]
pub(crate) struct Credit {
    spent: u64,
    repaid: u64,
}

impl Credit {
    /// Returns all that has been spent so far.
    #[inline]
    pub(crate) fn spend(&mut self, bytes: usize) -> u64 {
        self.spent += bytes as u64;
        self.spent
    }

    pub(crate) fn repay(&mut self, bytes: u64) {
        self.repaid = self.spent.min(self.repaid.saturating_add(bytes));
    }

    #[inline]
    pub(crate) fn unpaid(&self) -> usize {
        (self.spent - self.repaid) as usize
    }

    /// Whether the first `bytes` that were spent have come back.
    pub(crate) fn has_repaid(&self, bytes: u64) -> bool {
        self.repaid >= bytes
    }
}

/// The receiver's side. A sender stops only once a whole window is out, so credit can go in lumps.
#[derive(Default)]
pub(crate) struct Owed(usize);

impl Owed {
    /// The receiver has taken `bytes`. Returns the credit to send now.
    #[inline]
    pub(crate) fn add(&mut self, bytes: usize, window: usize, is_urgent: bool) -> Option<usize> {
        self.0 += bytes;
        (self.0 >= window / 4 || is_urgent && self.0 > 0).then(|| std::mem::take(&mut self.0))
    }
}

/// The credit of segments that wait in a queue, some of which may be given back ahead of them.
#[derive(Default)]
pub(crate) struct Withheld {
    cost: usize,
    prepaid: usize,
}

impl Withheld {
    pub(crate) fn hold(&mut self, cost: usize) {
        self.cost += cost;
    }

    /// The first segment has been delivered. Returns the credit now due for it.
    pub(crate) fn deliver(&mut self, cost: usize) -> usize {
        let prepaid = self.prepaid.min(cost);
        self.cost -= cost;
        self.prepaid -= prepaid;
        cost - prepaid
    }

    /// Returns the credit of all that waits.
    pub(crate) fn prepay(&mut self) -> usize {
        self.cost - std::mem::replace(&mut self.prepaid, self.cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_whose_segments_have_all_been_taken_always_has_room() {
        const WINDOW: usize = 1000;
        let (mut random, mut credit, mut owed) =
            (fastrand::Rng::with_seed(0), Credit::default(), Owed::default());
        for _ in 0..1000 {
            let mut in_flight = Vec::new();
            while credit.unpaid() < WINDOW && random.u8(..9) > 0 {
                in_flight.push(random.usize(1..WINDOW / 2));
                credit.spend(in_flight[in_flight.len() - 1]);
            }
            for lump in in_flight.into_iter().filter_map(|cost| owed.add(cost, WINDOW, false)) {
                assert!(lump >= WINDOW / 4);
                credit.repay(lump as u64);
            }
            assert!(credit.unpaid() < WINDOW / 4);
        }
    }

    #[test]
    fn urgent_credit_tells_the_sender_how_far_the_receiver_has_come() {
        let (mut credit, mut owed) = (Credit::default(), Owed::default());
        let [first, second] = [10, 20].map(|cost| credit.spend(cost));
        credit.repay(owed.add(10, usize::MAX, true).unwrap() as u64);
        assert!(credit.has_repaid(first) && !credit.has_repaid(second));
        assert_eq!(owed.add(0, usize::MAX, true), None);
        credit.repay(u64::MAX);
        assert_eq!(credit.unpaid(), 0);
    }

    #[test]
    fn credit_that_was_given_back_early_is_not_given_twice() {
        let mut withheld = Withheld::default();
        withheld.hold(30);
        assert_eq!([withheld.prepay(), withheld.prepay()], [30, 0]);
        withheld.hold(50);
        assert_eq!([withheld.deliver(30), withheld.deliver(50), withheld.prepay()], [0, 50, 0]);
    }
}
