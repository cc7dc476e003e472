//! Settings: a builder, and the environment variables that override it.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use rankflow_proto::Setting;

use crate::error::error;
use crate::{Result, machine};

const MIN_BUFFER: usize = 256;
const MAX_BUFFER: usize = 64 << 20;
const DEFAULT_BUFFER: usize = 256 << 10;
/// It just fits in a huge page.
const DEFAULT_MESSAGE: usize = (2 << 20) - (4 << 10);
const DEFAULT_FLUSH_INTERVAL: Duration = Duration::from_millis(1);
/// The budget must hold this many buffers, so that each pool gets enough to work with.
const MIN_BUFFERS_IN_BUDGET: usize = 64;
/// The budget where it must not depend on the machine: in the simulator, and on a transport that
/// cannot tell ranks of each other's.
const FIXED_MEMORY: usize = 256 << 20;
const MAX_LOCAL_RANKS: usize = 4096;

/// What moves buffers between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportKind {
    /// Ranks are threads of this process.
    Threads,
    /// Ranks are processes that an MPI launcher started.
    Mpi,
    /// One rank runs at a time, and a seed decides everything.
    Sim,
}

/// The settings of a job. Each has an environment variable, which overrides the code.
#[derive(Clone, Debug)]
#[must_use]
pub struct Settings {
    pub(crate) transport: Option<TransportKind>,
    pub(crate) ranks: Option<usize>,
    buffer_size: Option<usize>,
    pub(crate) memory: usize,
    is_memory_set: bool,
    /// The smallest budget of any rank, if they may differ.
    least_memory: Option<usize>,
    /// The most ranks that any rank reaches only by messages.
    pub(crate) far_peers: usize,
    pub(crate) max_message: usize,
    flush_interval: Option<Duration>,
    pub(crate) profile_interval: Duration,
    pub(crate) spill_dir: Option<PathBuf>,
    pub(crate) shared_memory: bool,
    relay_above: Option<usize>,
    pub(crate) seed: Option<u64>,
    pub(crate) profile: Option<PathBuf>,
    pub(crate) mpi_library: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            transport: None,
            ranks: None,
            buffer_size: None,
            memory: FIXED_MEMORY,
            is_memory_set: false,
            least_memory: None,
            far_peers: 0,
            max_message: usize::try_from(4_u64 << 30).unwrap_or(usize::MAX),
            flush_interval: None,
            profile_interval: Duration::from_secs(10),
            spill_dir: None,
            shared_memory: true,
            relay_above: None,
            seed: None,
            profile: None,
            mpi_library: None,
        }
    }
}

impl Settings {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// `RANKFLOW_TRANSPORT`. The default is MPI under a launcher, and threads otherwise.
    pub fn transport(self, transport: TransportKind) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// `RANKFLOW_RANKS`: the ranks on threads and in the simulator. The default is one per core.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// `RANKFLOW_BUFFER_SIZE`: the bytes of an [`MpiBuffer`](crate::MpiBuffer), from 256.
    /// The default is 256 KiB, or 1/1024 of the budget if that is less. Between hosts it is up to 2 MiB.
    pub fn buffer_size(self, bytes: usize) -> Self {
        Self { buffer_size: Some(bytes), ..self }
    }

    /// `RANKFLOW_MEMORY`: the budget of each rank, in bytes. The default is about half of a rank's
    /// part of the memory that its host and its control group allow.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, is_memory_set: true, ..self }
    }

    /// `RANKFLOW_MAX_MESSAGE`: a larger record is refused when it is sent. The default is 4 GiB.
    pub fn max_message(self, bytes: usize) -> Self {
        Self { max_message: bytes, ..self }
    }

    /// `RANKFLOW_FLUSH_INTERVAL`: how long a part-filled buffer may wait. The default is 1 ms, or
    /// 0.25 ms for each of the ranks on other hosts that one waits for.
    pub fn flush_interval(self, interval: Duration) -> Self {
        Self { flush_interval: Some(interval), ..self }
    }

    /// `RANKFLOW_SPILL_DIR`: where data goes at the budget. The default is the temporary folder, or
    /// `/var/tmp` if that is in memory.
    pub fn spill_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { spill_dir: Some(folder.into()), ..self }
    }

    /// `RANKFLOW_SHARED_MEMORY`: whether MPI ranks on one host share buffers. The default is on.
    pub fn shared_memory(self, on: bool) -> Self {
        Self { shared_memory: on, ..self }
    }

    /// `RANKFLOW_RELAY_ABOVE`: in a job of more ranks than this, an operation from all ranks to all
    /// routes in two hops. The default is a rank for each 256 KiB of the budget, and at least 128.
    pub fn relay_above(self, ranks: usize) -> Self {
        Self { relay_above: Some(ranks), ..self }
    }

    /// `RANKFLOW_MPI_LIBRARY`: the MPI library to load, in place of the launcher's own.
    pub fn mpi_library(self, file: impl Into<PathBuf>) -> Self {
        Self { mpi_library: Some(file.into()), ..self }
    }

    /// `RANKFLOW_SEED`: the simulator's seed. The default is random, and is printed on failure.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// `RANKFLOW_PROFILE`: a folder for the job's profile. The default is none.
    pub fn profile(self, folder: impl Into<PathBuf>) -> Self {
        Self { profile: Some(folder.into()), ..self }
    }

    /// `RANKFLOW_PROFILE_INTERVAL`: how often a job writes its profile while it runs. The default is 10 s.
    pub fn profile_interval(self, interval: Duration) -> Self {
        Self { profile_interval: interval, ..self }
    }

    /// A rank with bad settings runs on the defaults, to report them.
    pub(crate) fn or_default(settings: &Result<Self>) -> Self {
        settings.as_ref().cloned().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn check_size(&self, size: usize) -> Result<()> {
        if size <= self.max_message { Ok(()) } else { Err(too_large(size, self.max_message)) }
    }

    #[inline]
    pub(crate) fn buffer_bytes(&self) -> usize {
        self.buffer_size.unwrap_or((self.least_memory() / 1024).clamp(MIN_BUFFER, DEFAULT_BUFFER))
    }

    /// The size of a buffer for a far peer. The budget holds four for each, and some to be in flight.
    #[inline]
    pub(crate) fn message_bytes(&self) -> usize {
        if self.far_peers == 0 || self.buffer_size.is_some() {
            return self.buffer_bytes();
        }
        let share = transport_share(self.least_memory()) / (4 * self.far_peers + 16);
        share.clamp(self.buffer_bytes(), DEFAULT_MESSAGE)
    }

    pub(crate) fn most_direct_ranks(&self) -> usize {
        self.relay_above.unwrap_or((self.least_memory() / DEFAULT_BUFFER).max(128))
    }

    pub(crate) fn with_far_peers(self, far_peers: usize) -> Self {
        Self { far_peers, ..self }
    }

    /// The interval of an operation that has `chosen` its own, or not.
    pub(crate) fn flush_timer(&self, chosen: Option<Duration>) -> FlushTimer {
        match chosen.or(self.flush_interval) {
            Some(interval) => FlushTimer { interval, far_peers: 0 },
            None => FlushTimer { interval: DEFAULT_FLUSH_INTERVAL, far_peers: self.far_peers },
        }
    }

    /// The budget that buffers and credit are sized by, since all ranks must agree on those.
    #[inline]
    pub(crate) fn least_memory(&self) -> usize {
        self.least_memory.unwrap_or(self.memory)
    }

    pub(crate) fn with_least_memory(self, bytes: usize) -> Self {
        Self { least_memory: Some(bytes), ..self }
    }

    /// These settings for one of `ranks` ranks that share this host.
    pub(crate) fn fitted_to_host(mut self, ranks: usize) -> Result<Self> {
        if !self.is_memory_set {
            self.memory = machine::budget(ranks).unwrap_or(FIXED_MEMORY);
        }
        self.checked()
    }

    pub(crate) fn local_ranks(&self) -> usize {
        self.ranks.unwrap_or_else(machine::cores)
    }

    /// These settings under the environment's, checked, with a folder to spill to.
    pub(crate) fn resolve(self) -> Result<Self> {
        self.resolve_unfitted()?.checked()
    }

    /// Like [`resolve`](Self::resolve), but it leaves the budget to be checked when it is known.
    pub(crate) fn resolve_unfitted(self) -> Result<Self> {
        let mut settings =
            self.overridden(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))?;
        match &settings.spill_dir {
            Some(folder) => machine::check_spill_folder(folder)?,
            None => settings.spill_dir = Some(machine::spill_folder()),
        }
        Ok(settings)
    }

    fn overridden(self, lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let env = Variables(lookup);
        let memory = env.size("RANKFLOW_MEMORY")?;
        let settings = Self {
            transport: env.transport("RANKFLOW_TRANSPORT")?.or(self.transport),
            ranks: env.number("RANKFLOW_RANKS")?.or(self.ranks),
            buffer_size: env.size("RANKFLOW_BUFFER_SIZE")?.or(self.buffer_size),
            memory: memory.unwrap_or(self.memory),
            is_memory_set: memory.is_some() || self.is_memory_set,
            least_memory: None,
            far_peers: 0,
            max_message: env.size("RANKFLOW_MAX_MESSAGE")?.unwrap_or(self.max_message),
            profile_interval: env.time("RANKFLOW_PROFILE_INTERVAL")?.unwrap_or(self.profile_interval),
            flush_interval: env.time("RANKFLOW_FLUSH_INTERVAL")?.or(self.flush_interval),
            spill_dir: env.folder("RANKFLOW_SPILL_DIR")?.or(self.spill_dir),
            shared_memory: env.switch("RANKFLOW_SHARED_MEMORY")?.unwrap_or(self.shared_memory),
            relay_above: env.number("RANKFLOW_RELAY_ABOVE")?.or(self.relay_above),
            seed: env.number("RANKFLOW_SEED")?.or(self.seed),
            profile: env.folder("RANKFLOW_PROFILE")?.or(self.profile),
            mpi_library: env.folder("RANKFLOW_MPI_LIBRARY")?.or(self.mpi_library),
        };
        if let Some(ranks) = settings.ranks.filter(|ranks| !(1..=MAX_LOCAL_RANKS).contains(ranks)) {
            return Err(error!(Settings, "RANKFLOW_RANKS is {ranks}; it takes 1 to {MAX_LOCAL_RANKS}"));
        }
        Ok(settings)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        let (buffer, memory) = (self.buffer_bytes(), self.least_memory());
        if !(MIN_BUFFER..=MAX_BUFFER).contains(&buffer) {
            return Err(error!(
                Settings,
                "RANKFLOW_BUFFER_SIZE is {}; it takes {} to {}",
                show_size(buffer),
                show_size(MIN_BUFFER),
                show_size(MAX_BUFFER)
            ));
        }
        if memory < MIN_BUFFERS_IN_BUDGET * buffer {
            return Err(error!(
                Settings,
                "RANKFLOW_MEMORY is {}, but it must hold {MIN_BUFFERS_IN_BUDGET} buffers of {}; \
                 raise it to {} or more",
                show_size(memory),
                show_size(buffer),
                show_size(MIN_BUFFERS_IN_BUDGET * buffer)
            ));
        }
        Ok(self)
    }

    /// The settings that must be the same on every rank.
    pub(crate) fn shared(&self) -> Vec<Setting> {
        let switch = if self.shared_memory { "on" } else { "off" };
        let is_set = |is_set| if is_set { "set" } else { "unset" }.to_owned();
        [
            ("RANKFLOW_MEMORY", is_set(self.is_memory_set)),
            ("RANKFLOW_MEMORY", self.least_memory().to_string()),
            ("RANKFLOW_BUFFER_SIZE", is_set(self.buffer_size.is_some())),
            ("RANKFLOW_BUFFER_SIZE", self.buffer_bytes().to_string()),
            ("RANKFLOW_MAX_MESSAGE", self.max_message.to_string()),
            ("RANKFLOW_SHARED_MEMORY", switch.to_owned()),
            ("RANKFLOW_RELAY_ABOVE", self.most_direct_ranks().to_string()),
            ("RANKFLOW_PROFILE", is_set(self.profile.is_some())),
        ]
        .map(|(variable, value)| Setting { variable: variable.to_owned(), value })
        .into()
    }
}

/// When part-filled buffers are sent.
#[derive(Clone, Copy)]
pub(crate) struct FlushTimer {
    interval: Duration,
    far_peers: usize,
}

impl FlushTimer {
    /// Sending one to each of many far peers would take all of the interval, so they wait longer.
    #[inline]
    pub(crate) fn is_due(self, waited: Duration, buffers: usize) -> bool {
        const MESSAGES_PER_INTERVAL: usize = 4;
        waited >= self.interval
            && waited >= self.interval * (buffers.min(self.far_peers) / MESSAGES_PER_INTERVAL) as u32
    }
}

/// The part of a budget that is for buffers to and from other ranks.
pub(crate) fn transport_share(memory: usize) -> usize {
    memory / 16 * 3
}

#[cold]
pub(crate) fn too_large(size: usize, limit: usize) -> crate::Error {
    error!(
        Memory,
        "a record of {size} bytes is over the limit of {}; raise RANKFLOW_MAX_MESSAGE",
        show_size(limit)
    )
}

pub(crate) fn show_size(bytes: usize) -> ByteSize {
    ByteSize(bytes as u64)
}

/// Reads typed values from a lookup of variables. An empty variable counts as unset.
struct Variables<L>(L);

impl<L: Fn(&str) -> Option<String>> Variables<L> {
    fn read<T>(&self, name: &str, takes: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let text = self.0(name).unwrap_or_default();
        match text.trim() {
            "" => Ok(None),
            text => {
                parse(text).map(Some).ok_or_else(|| error!(Settings, "{name} is `{text}`; it takes {takes}"))
            }
        }
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, "a whole number", |text| text.parse().ok())
    }

    fn folder(&self, name: &str) -> Result<Option<PathBuf>> {
        self.read(name, "a folder", |text| Some(text.into()))
    }

    fn size(&self, name: &str) -> Result<Option<usize>> {
        self.read(name, "a size such as `4096`, `64KiB` or `1GiB`", |text| {
            text.parse::<ByteSize>().ok()?.as_u64().try_into().ok()
        })
    }

    fn time(&self, name: &str) -> Result<Option<Duration>> {
        self.read(name, "a time such as `500us` or `2ms`", |text| humantime::parse_duration(text).ok())
    }

    fn switch(&self, name: &str) -> Result<Option<bool>> {
        self.read(name, "`on` or `off`", |text| match &*text.to_lowercase() {
            "on" => Some(true),
            "off" => Some(false),
            _ => None,
        })
    }

    fn transport(&self, name: &str) -> Result<Option<TransportKind>> {
        self.read(name, "`threads`, `mpi` or `sim`", |text| match &*text.to_lowercase() {
            "threads" => Some(TransportKind::Threads),
            "mpi" => Some(TransportKind::Mpi),
            "sim" => Some(TransportKind::Sim),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variable: &str, value: &str) -> Result<Settings> {
        Settings::new().ranks(3).overridden(|name| (name == variable).then(|| value.to_owned()))?.checked()
    }

    #[test]
    fn variables_override_the_code() {
        assert_eq!(with("RANKFLOW_RANKS", "5").unwrap().ranks, Some(5));
        assert_eq!(with("RANKFLOW_RANKS", "").unwrap().ranks, Some(3));
        assert_eq!(with("RANKFLOW_BUFFER_SIZE", "64KiB").unwrap().buffer_bytes(), 65_536);
        assert!(!with("RANKFLOW_SHARED_MEMORY", "OFF").unwrap().shared_memory);
    }

    #[test]
    fn the_default_buffer_shrinks_with_the_budget() {
        assert_eq!(with("RANKFLOW_MEMORY", "16MiB").unwrap().buffer_bytes(), 16_384);
    }

    #[test]
    fn a_bad_value_names_its_variable_and_what_it_takes() {
        for (variable, value, advice) in [
            ("RANKFLOW_TRANSPORT", "tcp", "`threads`, `mpi` or `sim`"),
            ("RANKFLOW_RANKS", "0", "1 to 4096"),
            ("RANKFLOW_BUFFER_SIZE", "255", "256 B to 64.0 MiB"),
            ("RANKFLOW_MEMORY", "lots", "a size such as"),
            ("RANKFLOW_MEMORY", "1KiB", "raise it to 16.0 KiB"),
            ("RANKFLOW_FLUSH_INTERVAL", "5", "a time such as"),
        ] {
            let message = with(variable, value).unwrap_err().to_string();
            assert!(message.starts_with(variable) && message.contains(advice), "{message}");
        }
    }
}
