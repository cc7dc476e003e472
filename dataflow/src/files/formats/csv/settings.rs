//! The options of [`Csv`].

use super::{Csv, syntax};

impl<T: ?Sized> Csv<T> {
    /// Reads or writes with this delimiter.
    ///
    /// # Panics
    /// If it is a quote, a line end, or not ASCII.
    #[track_caller]
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        assert!(syntax::can_delimit(delimiter), "{:?} cannot be a delimiter", char::from(delimiter));
        self.options.delimiter = Some(delimiter);
        self
    }

    /// The first row is a record, and fields are taken in order.
    pub fn without_header(mut self) -> Self {
        self.options.has_header = false;
        self
    }

    /// Skips the first `lines` of each file that it reads, and leaves as many empty in one that it
    /// writes.
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.options.skipped_lines = lines;
        self
    }

    /// Writes these columns, in place of those of the first record. Values go under their own
    /// names. If that leaves out a field of a struct that has as many, it renames the fields in order.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Whether to write `'` before text that a spreadsheet would run as a formula. That keeps it
    /// text there, and this format reads it back without the `'`, but to other programs it is data.
    ///
    /// Unless this is called, such text is an error at the write.
    pub fn for_spreadsheets(mut self, is_for_spreadsheets: bool) -> Self {
        self.options.for_spreadsheets = Some(is_for_spreadsheets);
        self
    }

    /// Fields are quoted with this sign. Naming it also says that a quoted field may hold lines that
    /// look like rows.
    pub fn quote(mut self, quote: u8) -> Self {
        (self.options.quote, self.options.is_quote_chosen) = (Some(quote), true);
        self
    }

    /// No field is quoted, so a quote is text.
    pub fn without_quotes(mut self) -> Self {
        self.options.quote = None;
        self
    }

    /// Inside quotes, this sign comes before a quote or itself, as Spark's `\` does. [Without
    /// quotes](Self::without_quotes) it comes before any sign, and before letters such as `n`, `t` and the
    /// `N` of no value, as in the text of PostgreSQL and MySQL.
    pub fn escape(mut self, escape: u8) -> Self {
        self.options.escape = Some(escape);
        self
    }

    /// Skips the lines that start with this sign.
    pub fn comment(mut self, mark: u8) -> Self {
        self.options.comment = Some(mark);
        self
    }

    /// Reads a field with no quotes that is one of these as an empty one, in text columns too. The
    /// first is written for `None`.
    pub fn nulls(mut self, spellings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.nulls = spellings.into_iter().map(Into::into).collect();
        self
    }

    /// Numbers have a comma for their point. It is written with semicolons, unless it has a delimiter.
    pub fn decimal_comma(mut self) -> Self {
        self.options.spellings.has_decimal_comma = true;
        self
    }

    /// Adds a `strftime` format, such as `%d.%m.%Y`, for fields that are dates and times of `chrono`
    /// or `jiff`. A value is read and written in the first that fits it, or else as ISO 8601.
    pub fn date_format(mut self, format: impl Into<String>) -> Self {
        self.options.spellings.date_formats.push(format.into());
        self
    }

    /// These fields may have no column, even if one is named nearly as they are.
    pub fn may_lack(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.may_lack = fields.into_iter().map(Into::into).collect();
        self
    }
}
