//! Reading and writing one JSON value.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::nulls;
use super::watch::Watch;
use crate::files::FolderKey;
use crate::files::formats::names::is_like;
use crate::files::formats::shape::{Descent, Shape, field_names, is_positional, shape_at};
use crate::files::formats::times::{Moment, TimeKind};
use crate::{Error, Result};

/// The fields that a file's folders stand for.
#[derive(Clone, Default)]
pub(super) struct Constants(Vec<(String, Value)>);

impl Constants {
    pub(super) fn new<T: DeserializeOwned>(keys: &[FolderKey]) -> Self {
        let (fields, is_positional) = (field_names::<T>(), is_positional::<T>());
        let entry = |key: &FolderKey| {
            let name = fields
                .iter()
                .find(|name| **name == key.column)
                .or_else(|| fields.iter().find(|name| is_like(name, &key.column)));
            let field = name.map(|name| Descent::Field(name));
            let is_primitive = |path: &[Descent]| matches!(shape_at::<T>(path), Ok((Shape::Primitive(_), _)));
            let is_typed = field
                .is_some_and(|field| is_primitive(&[field]) || is_primitive(&[field, Descent::Inner(0)]));
            let value = key.value.as_deref().map_or(Value::Null, |text| {
                // A month is often written `03`.
                let number = text.parse::<i64>().map(Value::from).or_else(|_| text.to_lowercase().parse());
                number.ok().filter(|_| is_typed).unwrap_or_else(|| text.into())
            });
            (field.is_some() || (fields.is_empty() && !key.is_named && !is_positional))
                .then(|| (name.map_or_else(|| key.column.clone(), ToString::to_string), value))
        };
        Self(keys.iter().filter_map(entry).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn read<T: DeserializeOwned>(&self, json: &str) -> Result<T> {
        if self.0.is_empty() {
            serde_json::from_str(json)
                .or_else(|error| with_iso_times(json, &error).ok_or_else(|| explain::<T>(json, &error)))
        } else {
            self.read_with(json)
        }
    }

    fn read_with<T: DeserializeOwned>(&self, json: &str) -> Result<T> {
        let (Some(open), Ok(Value::Object(own))) = (json.trim_ascii_end().strip_suffix('}'), json.parse())
        else {
            return Self::default().read(json);
        };
        let (mut json, mut has_fields) = (open.to_owned(), !own.is_empty());
        for (name, value) in self.0.iter().filter(|(name, _)| !own.contains_key(name)) {
            let comma = if std::mem::replace(&mut has_fields, true) { "," } else { "" };
            json += &format!("{comma}{}:{value}", Value::from(name.as_str()));
        }
        Self::default().read(&(json + "}"))
    }
}

/// Reads `json` again, with the dates that it has stopped at respelled. Databases write those with a
/// space, or with an offset of only hours.
#[cold]
fn with_iso_times<T: DeserializeOwned>(json: &str, error: &serde_json::Error) -> Option<T> {
    let stop = |json: &str, error: &serde_json::Error| {
        let lines = json.split_inclusive('\n').take(error.line().saturating_sub(1));
        error.is_data().then(|| lines.map(str::len).sum::<usize>() + error.column())
    };
    let (mut json, mut end) = (json.to_owned(), stop(json, error)?);
    'dates: loop {
        let (before, text) = json.get(..end)?.strip_suffix('"')?.rsplit_once('"')?;
        let moment = Moment::read(text, &[])?;
        for kind in [TimeKind::Instant, TimeKind::Local, TimeKind::Date, TimeKind::Time] {
            let Ok(iso) = moment.to_iso(kind) else { continue };
            let respelled = format!("{before}\"{iso}\"{}", &json[end..]);
            match serde_json::from_str(&respelled).map_err(|error| stop(&respelled, &error)) {
                Ok(record) => return Some(record),
                Err(Some(next)) if next > before.len() + iso.len() + 2 => {
                    (json, end) = (respelled, next);
                    continue 'dates;
                }
                Err(_) => {}
            }
        }
        return None;
    }
}

/// The parser saw one value, so its own line number would mislead.
pub(super) fn cause_of(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.trim_end_matches(&format!(" at line {} column {}", error.line(), error.column())).to_owned()
}

#[cold]
fn explain<T: DeserializeOwned>(json: &str, error: &serde_json::Error) -> Error {
    let (cause, column) = (cause_of(error), error.column());
    let path = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)).err();
    let path =
        path.as_ref().map(|failure| failure.path()).filter(|path| error.is_data() && path.iter().len() > 0);
    let Some(path) = path else { return Error::msg(format_args!("{cause:.300} at column {column}")) };
    let whole = json.parse().unwrap_or(Value::Null);
    let value = path.iter().try_fold(&whole, |value, segment| match segment {
        Segment::Seq { index } => value.get(index),
        Segment::Map { key } | Segment::Enum { variant: key } => value.get(key),
        Segment::Unknown => None,
    });
    let has = value.map(|value| format!(" has {:.60}", value.to_string())).unwrap_or_default();
    Error::msg(format_args!("field {:?}{has}: {cause:.300} at column {column}", path.to_string()))
}

#[inline]
pub(super) fn write<T: Serialize + ?Sized>(record: &T, out: &mut Vec<u8>) -> Result<()> {
    let mut has_null = false;
    record.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Watch::new(&mut has_null)))?;
    if has_null {
        nulls::check(record)?;
    }
    Ok(())
}
