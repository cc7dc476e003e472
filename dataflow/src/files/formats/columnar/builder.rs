//! `serde` values, gathered into columns.

use std::fmt::{self, Write};

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, FieldRef};
use serde::ser::{self, Impossible, Serialize, Serializer};

use super::exact::Number;
use super::ticks::{SECOND, from_text, tick_of};
use crate::files::formats::names::brief;
use crate::files::formats::refusal::Refusal;

type Result<T = ()> = std::result::Result<T, Refusal>;

/// One column, laid out as Arrow does, but with a byte for each `bool`.
pub(super) struct Builder {
    field: FieldRef,
    rows: usize,
    /// The rows that have no value.
    nulls: Vec<usize>,
    /// The size of each value, or 0 if they differ or lie in `children`.
    width: usize,
    bytes: Vec<u8>,
    /// Where each row starts in `bytes` or in the one child, and the last ends. Empty if all are alike.
    starts: Vec<i32>,
    children: Vec<Builder>,
}

impl Builder {
    pub(super) fn new(field: &FieldRef) -> Result<Self> {
        let (width, children) = match field.data_type() {
            DataType::Null | DataType::Utf8 | DataType::Binary => (0, &[][..]),
            DataType::Boolean => (1, &[][..]),
            DataType::FixedSizeBinary(size) => (*size as usize, &[][..]),
            DataType::List(item) | DataType::Map(item, _) => (0, std::slice::from_ref(item)),
            DataType::Struct(fields) => (0, &fields[..]),
            other if other.is_numeric() || tick_of(other).is_some() => {
                (other.primitive_width().unwrap_or(0), &[][..])
            }
            other => {
                return Err(Refusal(format!(
                    "rows cannot be written as {other}, the type of {:?}",
                    field.name()
                )));
            }
        };
        let has_starts = matches!(
            field.data_type(),
            DataType::Utf8 | DataType::Binary | DataType::List(_) | DataType::Map(..)
        );
        let (children, starts) =
            (children.iter().map(Self::new).collect::<Result<_>>()?, Vec::from_iter(has_starts.then_some(0)));
        Ok(Self {
            field: field.clone(),
            rows: 0,
            nulls: Vec::new(),
            width,
            bytes: Vec::new(),
            starts,
            children,
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// About how many bytes it holds.
    pub(super) fn size(&self) -> usize {
        let own = |column: &Self| column.bytes.len() + 4 * column.starts.len() + 8 * column.nulls.len();
        own(self)
            + self
                .children
                .iter()
                .map(|it| if it.children.is_empty() { own(it) } else { it.size() })
                .sum::<usize>()
    }

    /// Adds a row to a struct, or nothing. A value that is no struct fills its one column.
    #[inline]
    pub(super) fn push<T: Serialize + ?Sized>(&mut self, row: &T, is_single: bool) -> Result {
        let rows = self.rows;
        let pushed = if is_single { (row,).serialize(&mut *self) } else { row.serialize(&mut *self) };
        pushed.inspect_err(|_| self.truncate(rows))
    }

    fn truncate(&mut self, rows: usize) {
        let end = self.starts.get(rows).map(|&end| end as usize);
        self.rows = rows;
        self.nulls.retain(|&row| row < rows);
        self.starts.truncate(rows + 1);
        self.bytes.truncate(end.unwrap_or(rows * self.width));
        self.children.iter_mut().for_each(|child| child.truncate(end.unwrap_or(rows)));
    }

    /// Takes out the rows so far.
    pub(super) fn take(&mut self) -> crate::Result<ArrayRef> {
        self.take_data().map(make_array)
    }

    fn take_data(&mut self) -> crate::Result<ArrayData> {
        let data_type = self.field.data_type();
        let mut data = ArrayData::builder(data_type.clone()).len(self.rows).align_buffers(true);
        if !self.nulls.is_empty() && *data_type != DataType::Null {
            let mut are_valid = vec![true; self.rows];
            self.nulls.iter().for_each(|&row| are_valid[row] = false);
            data = data.nulls(Some(NullBuffer::from(are_valid)));
        }
        if !self.starts.is_empty() {
            data = data.add_buffer(Buffer::from_slice_ref(&self.starts));
        }
        data = match data_type {
            DataType::Boolean => {
                data.add_buffer(BooleanBuffer::from_iter(self.bytes.iter().map(|&it| it != 0)).into_inner())
            }
            DataType::Null | DataType::List(_) | DataType::Map(..) | DataType::Struct(_) => data,
            _ => data.add_buffer(Buffer::from_slice_ref(&self.bytes)),
        };
        let children = self.children.iter_mut().map(Self::take_data).collect::<crate::Result<_>>()?;
        self.truncate(0);
        Ok(data.child_data(children).build()?)
    }

    #[cold]
    fn cannot_hold(&self, what: impl fmt::Display) -> Refusal {
        Refusal(format!(
            "{:.200} cannot hold {what}; change the value, or the type with `column_type`",
            self.field.data_type().to_string()
        ))
    }

    /// Ends a row whose bytes or items have been added.
    #[inline]
    fn end_row(&mut self) -> Result {
        if !self.starts.is_empty() {
            let end = self.children.first().map_or(self.bytes.len(), Self::rows);
            self.starts.push(end.try_into().map_err(|_| self.cannot_hold("2 GiB in one batch"))?);
        }
        self.rows += 1;
        Ok(())
    }

    fn push_null(&mut self) -> Result {
        self.nulls.push(self.rows);
        self.bytes.resize(self.bytes.len() + self.width, 0);
        if self.starts.is_empty() {
            self.children.iter_mut().try_for_each(Self::push_null)?;
        }
        self.end_row()
    }

    #[inline(always)]
    fn push_number(&mut self, number: Number) -> Result {
        macro_rules! put {
            ($value:expr) => {
                $value.map(|value| self.bytes.extend_from_slice(&value.to_le_bytes()))
            };
            (whole $type:ty) => {
                put!(number.scaled(0).and_then(|whole| <$type>::try_from(whole).ok()))
            };
        }
        let put = match *self.field.data_type() {
            DataType::Int8 => put!(whole i8),
            DataType::Int16 => put!(whole i16),
            DataType::Int32 => put!(whole i32),
            DataType::Int64 => put!(whole i64),
            DataType::UInt8 => put!(whole u8),
            DataType::UInt16 => put!(whole u16),
            DataType::UInt32 => put!(whole u32),
            DataType::UInt64 => put!(whole u64),
            DataType::Float32 => put!(number.to_f32()),
            DataType::Float64 => put!(number.to_f64()),
            DataType::Decimal128(digits, scale) => {
                put!(number.scaled(scale).filter(|it| it.unsigned_abs() < 10_u128.pow(digits.min(38).into())))
            }
            _ => None,
        };
        self.rows += 1;
        put.ok_or_else(|| self.cannot_hold(number))
    }

    fn push_time(&mut self, nanoseconds: Option<i128>, what: impl fmt::Display) -> Result {
        let ticks = nanoseconds
            .zip(tick_of(self.field.data_type()))
            .filter(|(it, tick)| it % tick == 0)
            .map(|(it, tick)| it / tick);
        let ticks = ticks
            .filter(|ticks| matches!(ticks >> (8 * self.width - 1), 0 | -1))
            .ok_or_else(|| self.cannot_hold(what))?;
        self.bytes.extend_from_slice(&ticks.to_le_bytes()[..self.width]);
        self.end_row()
    }

    #[inline]
    fn open(&mut self) -> Open<'_> {
        Open { column: self, next: 0, time: 0, key: String::new() }
    }
}

macro_rules! numbers {
    ($($method:ident $type:ty),*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            self.push_number(Number::whole(number.into()))
        }
    )*};
}

fn variant_with_data(name: &str, variant: &str) -> Refusal {
    Refusal(format!(
        "no column type holds {name}::{variant}, a variant with data; use a struct of `Option`s, or write JSON Lines"
    ))
}

impl<'a> Serializer for &'a mut Builder {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Open<'a>;
    type SerializeTuple = Open<'a>;
    type SerializeTupleStruct = Open<'a>;
    type SerializeMap = Open<'a>;
    type SerializeStruct = Open<'a>;
    type SerializeTupleVariant = Impossible<(), Refusal>;
    type SerializeStructVariant = Impossible<(), Refusal>;

    numbers!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128);
    numbers!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);

    fn serialize_u128(self, number: u128) -> Result {
        self.push_number(Number::whole(number.try_into().map_err(|_| self.cannot_hold(number))?))
    }

    #[inline]
    fn serialize_f32(self, number: f32) -> Result {
        self.serialize_f64(number.into())
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Result {
        self.push_number(Number::Float(number))
    }

    fn serialize_bool(self, value: bool) -> Result {
        if *self.field.data_type() != DataType::Boolean {
            return Err(self.cannot_hold(value));
        }
        self.bytes.push(value.into());
        self.end_row()
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        let shown = fmt::from_fn(|f| f.write_str(&brief([text])));
        match self.field.data_type() {
            DataType::Utf8 | DataType::Binary => {
                self.bytes.extend_from_slice(text.as_bytes());
                self.end_row()
            }
            DataType::Decimal128(..) => {
                self.push_number(Number::parse(text).ok_or_else(|| self.cannot_hold(&shown))?)
            }
            other => self.push_time(from_text(text, other), shown),
        }
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        match self.field.data_type() {
            DataType::Binary => {}
            DataType::FixedSizeBinary(_) if bytes.len() == self.width => {}
            _ => return Err(self.cannot_hold(format_args!("{} bytes", bytes.len()))),
        }
        self.bytes.extend_from_slice(bytes);
        self.end_row()
    }

    #[inline]
    fn serialize_none(self) -> Result {
        if self.field.is_nullable() {
            self.push_null()
        } else {
            Err(Refusal("it has no value, but its column needs one".to_owned()))
        }
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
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

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'a>> {
        match self.field.data_type() {
            DataType::List(_) | DataType::Map(..) | DataType::Struct(_) | DataType::Binary => Ok(self.open()),
            _ => Err(self.cannot_hold("a list")),
        }
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Open<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Open<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Open<'a>> {
        if matches!(self.field.data_type(), DataType::Map(..) | DataType::Struct(_)) {
            Ok(self.open())
        } else {
            Err(self.cannot_hold("a map"))
        }
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Open<'a>> {
        match (self.field.data_type(), name) {
            (DataType::Struct(_), _)
            | (DataType::Timestamp(_, Some(_)), "SystemTime")
            | (DataType::Duration(_), "Duration") => Ok(self.open()),
            _ => Err(self.cannot_hold(format_args!("a {name}"))),
        }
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

/// A row that is being filled: with items, with the values of a struct, or with the two parts of a time.
pub(super) struct Open<'a> {
    column: &'a mut Builder,
    /// The member of a struct that most likely comes next.
    next: usize,
    time: i128,
    key: String,
}

impl Open<'_> {
    #[inline(always)]
    fn fill<T: Serialize + ?Sized>(&mut self, at: usize, value: &T) -> Result {
        let (rows, width) = (self.column.rows, self.column.children.len());
        self.next = at + 1;
        match self.column.children.get_mut(at) {
            Some(member) if member.rows == rows => value
                .serialize(&mut *member)
                .map_err(|refusal| refusal.at(format_args!("column {:?}", member.field.name()))),
            Some(member) => Err(Refusal(format!("two fields are named {:?}", member.field.name()))),
            None => Err(Refusal(format!("it has more values than the {width} columns"))),
        }
    }

    #[inline(always)]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        match &mut self.column.children[..] {
            _ if self.column.starts.is_empty() => self.fill(self.next, value),
            [items] => value.serialize(items),
            _ => {
                let byte = small_number(value).and_then(|number| u8::try_from(number).ok());
                byte.map(|byte| self.column.bytes.push(byte)).ok_or_else(|| self.column.cannot_hold("a list"))
            }
        }
    }

    #[inline(always)]
    fn member<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
        let members = &self.column.children;
        if self.column.width > 0 {
            // The seconds come first, and then the nanoseconds.
            self.time = self.time * SECOND
                + i128::from(small_number(value).ok_or_else(|| self.column.cannot_hold(name))?);
            Ok(())
        } else if members.get(self.next).is_some_and(|member| member.field.name() == name) {
            self.fill(self.next, value)
        } else {
            let names = || brief(members.iter().map(|member| member.field.name()));
            let at = members.iter().position(|member| member.field.name() == name);
            self.fill(
                at.ok_or_else(|| {
                    Refusal(format!("it has a value for {name:?}, but the columns are {}", names()))
                })?,
                value,
            )
        }
    }

    #[inline]
    fn close(self) -> Result {
        let column = self.column;
        if column.width > 0 {
            return column.push_time(Some(self.time), Number::Decimal { digits: self.time, scale: 9 });
        }
        for member in
            column.children.iter_mut().filter(|member| column.starts.is_empty() && member.rows == column.rows)
        {
            // Such a field has been skipped. A list or a text is skipped when it is empty.
            let skipped = if member.field.is_nullable() || member.starts.is_empty() {
                member.serialize_none()
            } else {
                member.end_row()
            };
            skipped.map_err(|refusal| refusal.at(format_args!("column {:?}", member.field.name())))?;
        }
        column.end_row()
    }
}

#[inline]
fn small_number<T: Serialize + ?Sized>(value: &T) -> Option<u64> {
    value.serialize(serde_json::value::Serializer).ok()?.as_u64()
}

macro_rules! in_order {
    ($($compound:ident $method:ident),*) => {$(
        impl ser::$compound for Open<'_> {
            type Ok = ();
            type Error = Refusal;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
                self.item(value)
            }

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

in_order!(SerializeSeq serialize_element, SerializeTuple serialize_element, SerializeTupleStruct serialize_field);

impl ser::SerializeStruct for Open<'_> {
    type Ok = ();
    type Error = Refusal;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
        self.member(name, value)
    }

    #[inline]
    fn end(self) -> Result {
        self.close()
    }
}

impl ser::SerializeMap for Open<'_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result {
        if !self.column.starts.is_empty() {
            return self.column.children[0].open().fill(0, key);
        }
        self.key.clear();
        write!(self.key, "{}", fmt::from_fn(|f| key.serialize(f)))
            .map_err(|_| self.column.cannot_hold("a key that is no name"))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        if !self.column.starts.is_empty() {
            let mut entry = self.column.children[0].open();
            return entry.fill(1, value).and_then(|()| entry.close());
        }
        let key = std::mem::take(&mut self.key);
        self.member(&key, value).map(|()| self.key = key)
    }

    fn end(self) -> Result {
        self.close()
    }
}
