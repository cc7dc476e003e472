//! The tokens that a value is written in. Journals store them, so a tag never changes its number.

use std::fmt;

use bytemuck::CheckedBitPattern;
use bytes::Bytes;

use crate::codec::field;

/// The first byte of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern)]
#[repr(u8)]
pub(super) enum Tag {
    /// Closes a list, a set, a tuple, a map or a struct.
    End = 0,
    Unit = 1,
    None = 2,
    /// A value follows.
    Some = 3,
    Bool = 4,
    Char = 5,
    I8 = 6,
    I16 = 7,
    I32 = 8,
    I64 = 9,
    I128 = 10,
    U8 = 11,
    U16 = 12,
    U32 = 13,
    U64 = 14,
    U128 = 15,
    F32 = 16,
    F64 = 17,
    Text = 18,
    Bytes = 19,
    /// These three carry a `u32` that hints at their length.
    List = 20,
    Set = 21,
    Map = 22,
    Tuple = 23,
    /// It carries a byte that hints at how many fields were not skipped. A text and a value follow for
    /// each field.
    Struct = 24,
    /// Stands for the value of a field that was skipped.
    Absent = 25,
    /// These two carry a `u32` index and then a name.
    UnitVariant = 26,
    /// A value follows.
    Variant = 27,
}

impl Tag {
    pub(super) fn opens(self) -> bool {
        matches!(self, Self::List | Self::Set | Self::Map | Self::Tuple | Self::Struct)
    }
}

/// Why a value could not be written or read. It is one word, so that a result fits in registers.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Fault(Box<Box<str>>);

impl Fault {
    #[cold]
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(message.to_string().into()))
    }

    #[cold]
    pub(super) fn damaged() -> Self {
        Self::new("its bytes are damaged")
    }
}

impl serde::ser::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

/// The bytes that have not been read yet.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a>(pub(super) &'a [u8]);

impl<'a> Tokens<'a> {
    #[inline]
    pub(super) fn tag(&mut self) -> Result<Tag, Fault> {
        bytemuck::checked::try_cast(self.array::<1>()?).map_err(|_| Fault::damaged())
    }

    /// Reads `tag` if it is next.
    #[inline]
    pub(super) fn eat(&mut self, tag: Tag) -> bool {
        self.take::<0>(tag).is_some()
    }

    /// Reads `tag` and its `N` bytes if they are next.
    #[inline(always)]
    pub(super) fn take<const N: usize>(&mut self, tag: Tag) -> Option<[u8; N]> {
        let (token, rest) = self.0.split_at_checked(1 + N).filter(|(token, _)| token[0] == tag as u8)?;
        self.0 = rest;
        token[1..].try_into().ok()
    }

    /// Reads the text `name` if it is next, and short.
    #[inline(always)]
    pub(super) fn eat_name(&mut self, name: &str) -> bool {
        let Some((token, rest)) = self.0.split_at_checked(2 + name.len()) else { return false };
        let is_next = name.len() < 0x80
            && token[..2] == [Tag::Text as u8, name.len() as u8]
            && token[2..] == *name.as_bytes();
        if is_next {
            self.0 = rest;
        }
        is_next
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(Fault::damaged)?;
        self.0 = rest;
        Ok(*array)
    }

    /// Bytes after their length.
    #[inline]
    pub(super) fn framed(&mut self) -> Result<&'a [u8], Fault> {
        if let [length @ ..0x80, rest @ ..] = self.0
            && let Some((bytes, rest)) = rest.split_at_checked(usize::from(*length))
        {
            self.0 = rest;
            return Ok(bytes);
        }
        self.long_framed()
    }

    fn long_framed(&mut self) -> Result<&'a [u8], Fault> {
        field::take::<Bytes>(&mut self.0).map_err(|_| Fault::damaged())
    }

    /// Passes one token, and gives its tag.
    pub(super) fn pass(&mut self) -> Result<Tag, Fault> {
        let tag = self.tag()?;
        let fixed = match tag {
            Tag::End | Tag::Unit | Tag::None | Tag::Some | Tag::Tuple | Tag::Absent => 0,
            Tag::Text | Tag::Bytes => 0,
            Tag::Bool | Tag::I8 | Tag::U8 | Tag::Struct => 1,
            Tag::I16 | Tag::U16 => 2,
            Tag::Char | Tag::I32 | Tag::U32 | Tag::F32 => 4,
            Tag::List | Tag::Set | Tag::Map | Tag::UnitVariant | Tag::Variant => 4,
            Tag::I64 | Tag::U64 | Tag::F64 => 8,
            Tag::I128 | Tag::U128 => 16,
        };
        self.0 = self.0.get(fixed..).ok_or_else(Fault::damaged)?;
        if matches!(tag, Tag::Text | Tag::Bytes | Tag::UnitVariant | Tag::Variant) {
            self.framed()?;
        }
        Ok(tag)
    }

    /// Passes one value, with all that is in it.
    pub(super) fn pass_value(&mut self) -> Result<(), Fault> {
        let mut depth = 0_usize;
        loop {
            match self.pass()? {
                Tag::Some | Tag::Variant => continue,
                Tag::End => depth = depth.checked_sub(1).ok_or_else(Fault::damaged)?,
                tag => depth += usize::from(tag.opens()),
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }
}
