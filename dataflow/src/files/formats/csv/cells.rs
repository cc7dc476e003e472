//! A `serde` value as the cells of a row, in the order in which it gives them.

use std::any::type_name;
use std::fmt::{self, Write};
use std::ops::Range;

use serde::ser::{self, Impossible, Serialize, Serializer};

use super::quoting::{Quoting, passes_for_a_value};
use crate::files::formats::refusal::Refusal;
use crate::files::formats::text::is_decimal;
use crate::files::formats::times::TimeKind;

type Result<T = ()> = std::result::Result<T, Refusal>;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum RowKind {
    /// A tuple, a list or a single value.
    #[default]
    InOrder,
    Struct,
    /// A struct with `#[serde(flatten)]`, which does not tell of the fields that it skips.
    Flattened,
    Map,
}

#[derive(Clone, Default)]
enum Key {
    #[default]
    None,
    Field(&'static str),
    /// Its place in [`Cells::keys`].
    FlattenedField(Range<usize>),
    Entry(Range<usize>),
}

pub(super) struct Cell {
    key: Key,
    /// Its place in the output, with the delimiter after it.
    pub(super) bytes: Range<usize>,
}

impl Cell {
    /// Whether it comes from a map, whose order may differ from one record to the next.
    pub(super) fn is_entry(&self) -> bool {
        matches!(self.key, Key::Entry(_))
    }
}

#[derive(Default)]
pub(super) struct Cells {
    pub(super) list: Vec<Cell>,
    pub(super) shape: RowKind,
    keys: String,
    /// How many are `""`.
    pub(super) quoted_empties: usize,
    /// Whether one of those would be another value without its quotes.
    pub(super) depends_on_quotes: bool,
    /// Whether one is empty because its struct has skipped it.
    pub(super) has_skipped: bool,
    pub(super) has_quotes: bool,
    has_list: bool,
}

impl Cells {
    /// Adds the cells of `record` to `out`, each with a delimiter after it.
    #[inline]
    pub(super) fn fill<T: Serialize + ?Sized>(
        &mut self,
        record: &T,
        quoting: Quoting<'_>,
        out: &mut Vec<u8>,
    ) -> Result {
        self.list.clear();
        self.keys.clear();
        (self.shape, self.quoted_empties, self.depends_on_quotes) = (RowKind::InOrder, 0, false);
        (self.has_skipped, self.has_quotes) = (false, false);
        let mut filler = Filler {
            cells: self,
            out,
            quoting,
            key: Key::None,
            is_nested: false,
            is_string: false,
            value_type: "",
            is_in_some: false,
            is_after_list: false,
        };
        filler.value(record).map_err(|refusal| match filler.cells.name_of(&filler.key) {
            Some(name) => refusal.at(format_args!("column {name:?}")),
            None => refusal.at(format_args!("field {}", filler.cells.list.len() + 1)),
        })
    }

    /// The name of each, unless the row has a list or a map in it.
    pub(super) fn fixed_keys(&self) -> Option<Vec<Option<&'static str>>> {
        let key = |cell: &Cell| if let Key::Field(name) = cell.key { Some(name) } else { None };
        (!self.has_list && matches!(self.shape, RowKind::InOrder | RowKind::Struct))
            .then(|| self.list.iter().map(key).collect())
    }

    #[inline]
    pub(super) fn name(&self, cell: &Cell) -> Option<&str> {
        self.name_of(&cell.key)
    }

    #[inline]
    fn name_of(&self, key: &Key) -> Option<&str> {
        match key {
            Key::None => None,
            Key::Field(name) => Some(name),
            Key::FlattenedField(place) | Key::Entry(place) => Some(&self.keys[place.clone()]),
        }
    }
}

struct Filler<'a> {
    cells: &'a mut Cells,
    out: &'a mut Vec<u8>,
    quoting: Quoting<'a>,
    /// Of the next cell.
    key: Key,
    is_nested: bool,
    /// Whether the value's type is a string, which reads any field as text. An untagged enum or a
    /// JSON value goes by how the field looks.
    is_string: bool,
    value_type: &'static str,
    /// Whether a `Some` has begun that has no cell yet.
    is_in_some: bool,
    /// A list takes all the remaining fields when it is read.
    is_after_list: bool,
}

impl Filler<'_> {
    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        if self.is_after_list {
            return Err(cannot_hold("a value after a list", "put the list last, or use an array"));
        }
        self.is_string = is_string::<T>();
        self.value_type = type_name::<T>();
        value.serialize(self)
    }

    #[inline]
    fn end_cell(&mut self, start: usize) -> Result {
        self.out.push(self.quoting.syntax.delimiter);
        self.cells.list.push(Cell { key: std::mem::take(&mut self.key), bytes: start..self.out.len() });
        self.is_in_some = false;
        Ok(())
    }

    #[inline]
    fn plain(&mut self, value: &str) -> Result {
        let start = self.out.len();
        self.quoting.plain(value, self.out)?;
        self.end_cell(start)
    }

    /// A type that takes any value reads such a number as text, so the type must be `number_type`.
    #[cold]
    fn check_type(&self, number: &str, number_type: &str) -> Result {
        if self.value_type.trim_start_matches('&') == number_type {
            return Ok(());
        }
        Err(cannot_hold(
            format_args!("{number} in a {}, which may read it as text", self.value_type),
            &format!("make the field a plain `{number_type}`, or write `None` or text in its place"),
        ))
    }

    fn is_flattened_entry(&self) -> bool {
        self.cells.shape == RowKind::Flattened && matches!(self.key, Key::Entry(_))
    }

    /// Starts a value of several cells. Only the whole record can have `shape`.
    #[inline]
    fn open(&mut self, what: &str, shape: RowKind) -> Result<&mut Self> {
        let is_nested = std::mem::replace(&mut self.is_nested, true);
        if !matches!(self.key, Key::None) || (is_nested && matches!(shape, RowKind::Map | RowKind::Flattened))
        {
            let advice = "give each value a column, as `#[serde(flatten)]` does, or write JSON Lines";
            return Err(cannot_hold(format_args!("{what} in one field"), advice));
        }
        if !is_nested {
            self.cells.shape = shape;
        }
        Ok(self)
    }

    fn close(&mut self) -> Result {
        if self.is_in_some { Err(empty_some()) } else { Ok(()) }
    }
}

/// A string that this misses only gets quotes that it does not need.
#[inline(always)]
pub(super) fn is_string<T: ?Sized>() -> bool {
    let name = type_name::<T>();
    name == type_name::<String>()
        || name == type_name::<&String>()
        || matches!(name, "str" | "&str" | "&&str")
}

#[cold]
fn cannot_hold(what: impl fmt::Display, advice: &str) -> Refusal {
    Refusal(format!("CSV cannot hold {what}; {advice}"))
}

fn empty_some() -> Refusal {
    cannot_hold("`Some(None)` or another `Some` of nothing, which would be read as `None`", "use an enum")
}

fn variant_with_data(name: &str, variant: &str) -> Refusal {
    cannot_hold(
        format_args!("{name}::{variant}, a variant with data"),
        "give the enum `#[serde(tag = \"..\")]` or `#[serde(untagged)]`, or write JSON Lines",
    )
}

macro_rules! numbers {
    ($printer:ident: $($method:ident $number:ident $(usual if $is_usual:expr)?),*) => {$(
        #[inline]
        fn $method(self, number: $number) -> Result {
            let mut buffer = $printer::Buffer::new();
            let text = buffer.format(number);
            $(if !$is_usual(number) {
                self.check_type(text, stringify!($number))?;
            })?
            self.plain(text)
        }
    )*};
}

fn fits_64_bits(number: impl Copy + TryInto<u64> + TryInto<i64>) -> bool {
    TryInto::<u64>::try_into(number).is_ok() || TryInto::<i64>::try_into(number).is_ok()
}

impl Serializer for &mut Filler<'_> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeTupleVariant = Impossible<(), Refusal>;
    type SerializeStructVariant = Impossible<(), Refusal>;

    numbers!(itoa: serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    numbers!(itoa: serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);
    numbers!(itoa: serialize_i128 i128 usual if fits_64_bits, serialize_u128 u128 usual if fits_64_bits);
    numbers!(zmij: serialize_f32 f32 usual if f32::is_finite, serialize_f64 f64 usual if f64::is_finite);

    fn serialize_bool(self, value: bool) -> Result {
        self.plain(if value { "true" } else { "false" })
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        if self.quoting.has_date_formats()
            && let Some(kind) = TimeKind::named(self.value_type)
        {
            let start = self.out.len();
            self.quoting.time(kind, text, self.out)?;
            return self.end_cell(start);
        }
        if is_decimal(self.value_type) {
            return self.plain(text);
        }
        // Under a name, even a string may be read by its looks, or get a default if it is empty.
        let goes_by_looks = !self.is_string || !matches!(self.key, Key::None);
        let must_quote = if text.is_empty() {
            self.cells.depends_on_quotes |=
                self.is_in_some || !self.is_string || self.cells.shape == RowKind::Flattened;
            self.cells.quoted_empties += usize::from(goes_by_looks || self.is_in_some);
            self.quoting.check_empty(self.is_in_some)?;
            goes_by_looks || self.is_in_some
        } else {
            goes_by_looks && passes_for_a_value(text)
        };
        let start = self.out.len();
        self.cells.has_quotes |= self.quoting.text(text, must_quote, self.out)?;
        self.end_cell(start)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.serialize_str(str::from_utf8(bytes).map_err(|_| {
            let shown = bytes[..bytes.len().min(60)].escape_ascii();
            cannot_hold(format_args!("\"{shown}\", which is not UTF-8"), "encode the bytes as text")
        })?)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.close()?;
        if self.is_flattened_entry() {
            let what = "an entry with no value in a flattened map, which would be read as no entry";
            return Err(cannot_hold(what, "leave it out"));
        }
        let start = self.out.len();
        self.quoting.null(self.out);
        self.end_cell(start)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.is_in_some = true;
        self.value(value)
    }

    fn serialize_unit(self) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result {
        self.serialize_str(name)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        self.value(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: &T,
    ) -> Result {
        Err(variant_with_data(name, variant))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.cells.has_list = true;
        self.open("a list", RowKind::InOrder)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.open("a tuple or an array", RowKind::InOrder)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Self> {
        self.open(name, RowKind::InOrder)
    }

    fn serialize_map(self, size: Option<usize>) -> Result<Self> {
        self.open("a map", if size.is_some() { RowKind::Map } else { RowKind::Flattened })
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Self> {
        self.open(name, RowKind::Struct)
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self::SerializeTupleVariant> {
        Err(variant_with_data(name, variant))
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self::SerializeStructVariant> {
        Err(variant_with_data(name, variant))
    }
}

macro_rules! in_order {
    ($($compound:ident $method:ident $is_list:literal),*) => {$(
        impl ser::$compound for &mut Filler<'_> {
            type Ok = ();
            type Error = Refusal;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
                self.value(value)
            }

            fn end(self) -> Result {
                self.is_after_list |= $is_list;
                self.close()
            }
        }
    )*};
}

in_order! {
    SerializeSeq serialize_element true,
    SerializeTuple serialize_element false,
    SerializeTupleStruct serialize_field false
}

impl ser::SerializeStruct for &mut Filler<'_> {
    type Ok = ();
    type Error = Refusal;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
        self.key = Key::Field(name);
        self.value(value)
    }

    fn skip_field(&mut self, name: &'static str) -> Result {
        self.cells.has_skipped = true;
        self.serialize_field(name, &())
    }

    fn end(self) -> Result {
        self.close()
    }
}

impl ser::SerializeMap for &mut Filler<'_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result {
        let start = self.cells.keys.len();
        write!(self.cells.keys, "{}", fmt::from_fn(|f| key.serialize(f))).map_err(|_| {
            cannot_hold(format_args!("a key of type {}", type_name::<K>()), "name columns by text or numbers")
        })?;
        let place = start..self.cells.keys.len();
        // No map can have keys of an unsized type, so this is the name of a field.
        self.key = if type_name::<K>() == type_name::<str>() {
            self.cells.shape = RowKind::Flattened;
            Key::FlattenedField(place)
        } else {
            Key::Entry(place)
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.value(value)
    }

    fn end(self) -> Result {
        self.close()
    }
}
