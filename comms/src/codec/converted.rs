//! The small types of `std`, `chrono` and `jiff`, each of which is sent as another record.

use std::cmp::{Ordering, Reverse};
use std::ffi::OsString;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::num::{NonZero, Saturating, Wrapping};
use std::ops::{Range, RangeInclusive};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};

use super::foreign::failed;
use super::{Codec, Record, decode, item, size_of_record};
use crate::Result;

/// The codec of a type that is converted to another record, and back.
pub enum Converted {}

/// The way back gives `None` for a record that stands for no value.
macro_rules! converted {
    ($($({$part:ident})? $type:ty as $other:ty: $there:expr, $back:expr;)*) => {$(
        impl$(<$part: Record + Clone>)? Record for $type {
            type Codec = Converted;
        }

        impl$(<$part: Record + Clone>)? Codec<$type> for Converted {
            by_value!($type);
            const SIZE: Option<usize> = size_of_record::<$other>();

            #[inline]
            fn size(value: &$type) -> Result<usize> {
                let there: fn(&$type) -> $other = $there;
                <<$other as Record>::Codec as Codec<$other>>::size(item(&there(value)))
            }

            #[inline]
            fn encode(value: &$type, out: &mut [u8]) -> Result<()> {
                let there: fn(&$type) -> $other = $there;
                <<$other as Record>::Codec as Codec<$other>>::encode(item(&there(value)), out)
            }

            #[inline]
            fn view(bytes: &[u8]) -> Result<$type> {
                let back: fn($other) -> Option<$type> = $back;
                back(decode(bytes)?).ok_or_else(|| failed::<$type>("decode", "it is out of range"))
            }

            #[inline]
            fn is_canonical() -> bool {
                <$other as Record>::is_canonical()
            }

            fn canonicalize(bytes: &mut [u8]) -> Result<()> {
                <$other as Record>::canonicalize(bytes)
            }

            fn has_none(bytes: &[u8]) -> bool {
                <<$other as Record>::Codec as Codec<$other>>::has_none(bytes)
            }
        }
    )*};
}

converted! {
    Duration as (u64, u32): |time| (time.as_secs(), time.subsec_nanos()),
        |(seconds, nanos)| (nanos < 1_000_000_000).then(|| Duration::new(seconds, nanos));
    SystemTime as (bool, Duration):
        |time| time.duration_since(UNIX_EPOCH).map_or_else(|before| (false, before.duration()), |after| (true, after)),
        |(is_after, time)| if is_after { UNIX_EPOCH.checked_add(time) } else { UNIX_EPOCH.checked_sub(time) };
    NaiveDate as i32: Datelike::num_days_from_ce, NaiveDate::from_num_days_from_ce_opt;
    NaiveTime as (u32, u32): |time| (time.num_seconds_from_midnight(), time.nanosecond()),
        |(seconds, nanos)| NaiveTime::from_hms_opt(seconds / 3600, seconds / 60 % 60, seconds % 60)?.with_nanosecond(nanos);
    NaiveDateTime as (NaiveDate, NaiveTime): |local| (local.date(), local.time()), |(date, time)| Some(date.and_time(time));
    DateTime<Utc> as NaiveDateTime: DateTime::naive_utc, |local| Some(local.and_utc());
    TimeDelta as (i64, i32): |span| (span.num_seconds(), span.subsec_nanos()),
        |(seconds, nanos)| TimeDelta::try_seconds(seconds)?.checked_add(&TimeDelta::nanoseconds(nanos.into()));
    Ordering as i8: |ordering| *ordering as i8, |number| (-1..=1).contains(&number).then(|| number.cmp(&0));
    OsString as Vec<u8>: |text| text.as_bytes().to_vec(), |bytes| Some(OsString::from_vec(bytes));
    PathBuf as OsString: |path| path.as_os_str().to_owned(), |text| Some(text.into());
    Ipv4Addr as [u8; 4]: Ipv4Addr::octets, |octets| Some(octets.into());
    Ipv6Addr as [u8; 16]: Ipv6Addr::octets, |octets| Some(octets.into());
    IpAddr as Result<Ipv4Addr, Ipv6Addr>:
        |address| match *address { IpAddr::V4(four) => Ok(four), IpAddr::V6(six) => Err(six) },
        |either| Some(either.map_or_else(IpAddr::V6, IpAddr::V4));
    SocketAddrV4 as (Ipv4Addr, u16): |socket| (*socket.ip(), socket.port()),
        |(address, port)| Some(SocketAddrV4::new(address, port));
    SocketAddrV6 as (Ipv6Addr, u16, u32, u32):
        |socket| (*socket.ip(), socket.port(), socket.flowinfo(), socket.scope_id()),
        |(address, port, flow, scope)| Some(SocketAddrV6::new(address, port, flow, scope));
    SocketAddr as Result<SocketAddrV4, SocketAddrV6>:
        |socket| match *socket { SocketAddr::V4(four) => Ok(four), SocketAddr::V6(six) => Err(six) },
        |either| Some(either.map_or_else(SocketAddr::V6, SocketAddr::V4));
    {T} Reverse<T> as T: |outer| outer.0.clone(), |inner| Some(Reverse(inner));
    {T} Wrapping<T> as T: |outer| outer.0.clone(), |inner| Some(Wrapping(inner));
    {T} Saturating<T> as T: |outer| outer.0.clone(), |inner| Some(Saturating(inner));
    {T} PhantomData<T> as (): |_| (), |()| Some(PhantomData);
    {T} Range<T> as (T, T): |range| (range.start.clone(), range.end.clone()), |(start, end)| Some(start..end);
    {T} RangeInclusive<T> as (T, T): |range| range.clone().into_inner(), |(start, end)| Some(start..=end);
}

#[cfg(feature = "jiff")]
converted! {
    jiff::Timestamp as (i64, i32): |time| (time.as_second(), time.subsec_nanosecond()),
        |(seconds, nanos)| jiff::Timestamp::new(seconds, nanos).ok();
    jiff::SignedDuration as i128: |span| span.as_nanos(), jiff::SignedDuration::try_from_nanos_i128;
}

macro_rules! non_zero {
    ($($type:ty),*) => {
        converted! { $(NonZero<$type> as $type: |number| number.get(), NonZero::new;)* }
    };
}

non_zero!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
