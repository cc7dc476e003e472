//! A description of a record type, by which stored records are told from those of another.

use std::any::type_name;
use std::fmt;

use super::Record;

/// A type with its fields and variants, and theirs in turn as far as they are records. It has no
/// module names, so moving a type does not change it.
#[derive(Default)]
pub struct Shape {
    text: String,
    /// The types that have been spelled out, which a recursive one meets again.
    spelled: Vec<&'static str>,
}

impl Shape {
    /// The shape of `T`.
    pub fn of<T: Record>() -> Self {
        let mut shape = Self::default();
        T::describe(&mut shape);
        shape
    }

    /// Adds some text.
    pub fn text(&mut self, text: &str) {
        self.text += text;
    }

    /// Adds a generic type with these parts.
    pub(super) fn of_parts(&mut self, name: &str, parts: &[fn(&mut Self)]) {
        self.text(name);
        for (at, describe) in parts.iter().enumerate() {
            self.text(if at == 0 { "<" } else { ", " });
            describe(self);
        }
        self.text(">");
    }

    /// Adds the name of `T`, and says whether that is its first mention.
    pub fn name<T: ?Sized>(&mut self) -> bool {
        let name = type_name::<T>();
        self.text(&without_modules(name));
        let is_new = !self.spelled.contains(&name);
        self.spelled.extend(is_new.then_some(name));
        is_new
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `Vec<String>` for `alloc::vec::Vec<alloc::string::String>`. Journals store what it gives.
pub fn without_modules(type_name: &str) -> String {
    let mut name = String::new();
    for piece in type_name.split("::") {
        name.truncate(name.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len());
        name += piece;
    }
    name
}
