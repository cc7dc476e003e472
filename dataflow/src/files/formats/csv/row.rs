//! One row, as text.

use super::syntax::Field;

/// A row of [`CsvRows`](super::CsvRows), with its file's header.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(super) names: &'a [String],
    pub(super) text: &'a str,
    pub(super) fields: &'a [Field],
}

impl<'a> Row<'a> {
    /// The names of the columns.
    pub fn columns(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        self.names.iter().map(String::as_str)
    }

    /// A field for each column.
    pub fn fields(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        self.fields.iter().map(move |field| &self.text[field.range.clone()])
    }

    /// The field in the first column of exactly this name.
    pub fn get(self, column: &str) -> Option<&'a str> {
        self.field(self.names.iter().position(|name| name == column)?)
    }

    /// Whether the field has quotes in the file, which many tools put only around text.
    ///
    /// # Panics
    /// If there is no such column.
    #[inline]
    pub fn is_quoted(self, column: usize) -> bool {
        self.fields[column].is_quoted
    }

    #[inline(always)]
    pub(super) fn field(self, column: usize) -> Option<&'a str> {
        self.text.get(self.fields.get(column)?.range.clone())
    }
}

impl std::ops::Index<usize> for Row<'_> {
    type Output = str;

    fn index(&self, column: usize) -> &str {
        &self.text[self.fields[column].range.clone()]
    }
}

/// The fields of a row that cannot be read where it lies.
#[derive(Clone, Default)]
pub(super) struct OwnedRow {
    text: String,
    fields: Vec<Field>,
}

impl OwnedRow {
    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.fields.clear();
    }

    pub(super) fn push(&mut self, text: &str, is_quoted: bool) {
        self.fields.push(Field { range: self.text.len()..self.text.len() + text.len(), is_quoted });
        self.text.push_str(text);
        // A field is told by its address, so an empty one needs its own too.
        self.text.push(',');
    }

    pub(super) fn row<'a>(&'a self, names: &'a [String]) -> Row<'a> {
        Row { names, text: &self.text, fields: &self.fields }
    }
}
