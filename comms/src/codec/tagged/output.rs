//! Where tokens are written: into a record, or only into its size or its tally.

use super::token::Fault;

pub(super) trait Output {
    /// A token is put at once, so that its room is checked once.
    fn put(&mut self, head: &[u8], body: &[u8]) -> Result<(), Fault>;
}

impl Output for &mut [u8] {
    #[inline(always)]
    fn put(&mut self, head: &[u8], body: &[u8]) -> Result<(), Fault> {
        let (token, rest) =
            std::mem::take(self).split_at_mut_checked(head.len() + body.len()).ok_or_else(unsteady)?;
        *self = rest;
        token[..head.len()].copy_from_slice(head);
        token[head.len()..].copy_from_slice(body);
        Ok(())
    }
}

#[cold]
pub(super) fn unsteady() -> Fault {
    Fault::new("it is serialized differently each time")
}

pub(super) struct Size(pub(super) usize);

impl Output for Size {
    #[inline(always)]
    fn put(&mut self, head: &[u8], body: &[u8]) -> Result<(), Fault> {
        self.0 += head.len() + body.len();
        Ok(())
    }
}

/// Tells encodings apart, but not by the order of their bytes, which varies in a hash map.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Census {
    length: usize,
    sum: u32,
    sum_of_squares: u32,
}

impl Census {
    #[inline]
    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        for byte in bytes.iter().copied().map(u32::from) {
            self.sum = self.sum.wrapping_add(byte);
            self.sum_of_squares = self.sum_of_squares.wrapping_add(byte * byte);
        }
    }
}

impl Output for Census {
    #[inline]
    fn put(&mut self, head: &[u8], body: &[u8]) -> Result<(), Fault> {
        self.add(head);
        self.add(body);
        Ok(())
    }
}
