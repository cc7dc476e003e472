//! Which rows a join makes.

use crate::codec::{Message, field};
use crate::{Bytes, Result};

/// A row of a join. A side is `None` only if the key has no value there.
pub type Joined<K, L, R> = (K, Option<L>, Option<R>);

/// Which values a join keeps although the other side lacks their key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// None.
    Inner,
    /// The left ones.
    Left,
    /// The right ones.
    Right,
    /// All.
    Full,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    Left,
    Right,
}

impl Input {
    pub(crate) const BOTH: [Self; 2] = [Self::Left, Self::Right];

    #[inline]
    pub(crate) fn other(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    Pairs(JoinKind),
    /// The left values that have a partner, each once, and those that have none.
    Semi,
    Anti,
}

impl Rule {
    #[inline]
    pub(crate) fn makes_pairs(self) -> bool {
        matches!(self, Self::Pairs(_))
    }

    /// Whether a value makes a row by itself.
    #[inline]
    pub(crate) fn is_alone(self, side: Input, has_partner: bool) -> bool {
        match (self, side) {
            (Self::Semi, Input::Left) => has_partner,
            (Self::Anti | Self::Pairs(JoinKind::Left), Input::Left)
            | (Self::Pairs(JoinKind::Right), Input::Right)
            | (Self::Pairs(JoinKind::Full), _) => !has_partner,
            _ => false,
        }
    }

    pub(crate) fn may_be_alone(self, side: Input) -> bool {
        self.is_alone(side, true) || self.is_alone(side, false)
    }

    /// For reports, such as `inner_join`.
    pub(crate) fn name(self) -> String {
        match self {
            Self::Pairs(kind) => format!("{kind:?}_join").to_lowercase(),
            _ => format!("{self:?}_join").to_lowercase(),
        }
    }
}

/// What a step of a join gives.
pub(crate) enum Made<'a> {
    Row(Row<'a>),
    Nothing,
    End,
}

impl Made<'_> {
    /// False at the end.
    #[inline(always)]
    pub(crate) fn give(self, each: impl FnOnce(Row<'_>) -> Result<()>) -> Result<bool> {
        match self {
            Self::Row(row) => each(row).map(|()| true),
            Self::Nothing => Ok(true),
            Self::End => Ok(false),
        }
    }
}

/// The encodings of a row's parts. The key has its length.
pub(crate) struct Row<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) left: Option<&'a [u8]>,
    pub(crate) right: Option<&'a [u8]>,
}

impl<'a> Row<'a> {
    /// A row with `value` on `side`, and `other` on the other side.
    #[inline]
    pub(crate) fn new(key: &'a [u8], side: Input, value: &'a [u8], other: Option<&'a [u8]>) -> Self {
        let (left, right) = if side == Input::Left { (Some(value), other) } else { (other, Some(value)) };
        Self { key, left, right }
    }
}

/// An encoded value, or none, which encodes as an `Option` of it.
struct Optional<'a>(Option<&'a [u8]>);

impl Message<Bytes> for Optional<'_> {
    #[inline]
    fn size(&self) -> Result<usize> {
        Ok(self.0.map_or(0, |value| value.len() + 1))
    }

    #[inline]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        if let (Some(value), [body @ .., is_some]) = (self.0, out) {
            body.copy_from_slice(value);
            *is_some = 1;
        }
        Ok(())
    }
}

impl<K, L, R> Message<Joined<K, L, R>> for Row<'_> {
    #[inline]
    fn size(&self) -> Result<usize> {
        Ok(self.key.len()
            + field::framed_size::<Bytes>(Optional(self.left).size()?)
            + Optional(self.right).size()?)
    }

    #[inline]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        let (key, mut rest) = out.split_at_mut(self.key.len());
        key.copy_from_slice(self.key);
        field::write_message(&Optional(self.left), &mut rest)?;
        Optional(self.right).encode(rest)
    }
}
