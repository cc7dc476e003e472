//! The binary interfaces of MPI libraries: the functions and constants that rankflow uses.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;

use libloading::os::unix::Library;

use crate::Result;
use crate::error::error;

/// A communicator, a request or the like: an `int` in MPICH's family, and a pointer elsewhere.
pub(crate) trait Handle: Copy + Send + Sync + 'static {}

impl Handle for c_int {}
impl Handle for usize {}

/// Room for the status of any library.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Status(pub(super) [c_int; 8]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Constants<H> {
    pub(super) world: H,
    pub(super) errors_return: H,
    pub(super) info_null: H,
    pub(super) uint8: H,
    pub(super) uint64: H,
    pub(super) sum: H,
    pub(super) type_shared: c_int,
    pub(super) any_source: c_int,
    pub(super) any_tag: c_int,
    /// The address that stands for no status, and for no statuses.
    pub(super) no_status: usize,
    /// Which number of a [`Status`] is the source. The tag is the next.
    pub(super) source_in_status: usize,
    /// The thread levels funneled, serialized and multiple.
    pub(super) levels: [c_int; 3],
}

/// MPICH, Intel MPI, MVAPICH and Cray MPICH.
const MPICH: Constants<c_int> = Constants {
    world: 0x4400_0000,
    errors_return: 0x5400_0001,
    info_null: 0x1c00_0000,
    uint8: 0x4c00_013b,
    uint64: 0x4c00_083e,
    sum: 0x5800_0003,
    type_shared: 1,
    any_source: -2,
    any_tag: -1,
    no_status: 1,
    source_in_status: 2,
    levels: [1, 2, 3],
};

/// The interface that MPI 5 defines.
const STANDARD: Constants<usize> = Constants {
    world: 0x101,
    errors_return: 0x143,
    info_null: 0x130,
    uint8: 0x241,
    uint64: 0x259,
    sum: 0x21,
    type_shared: 221,
    any_source: -1,
    any_tag: -2,
    no_status: 0,
    source_in_status: 0,
    levels: [1024, 2048, 4096],
};

/// Open MPI and those built on it, but for the handles, which are the addresses of these symbols.
const OPEN_MPI: Constants<usize> = Constants { type_shared: 0, any_tag: -1, levels: [1, 2, 3], ..STANDARD };
const OPEN_MPI_HANDLES: [&str; 6] = [
    "ompi_mpi_comm_world",
    "ompi_mpi_errors_return",
    "ompi_mpi_info_null",
    "ompi_mpi_uint8_t",
    "ompi_mpi_uint64_t",
    "ompi_mpi_op_sum",
];

fn open_mpi(library: &Library) -> Result<Constants<usize>> {
    let mut handles = [0; 6];
    for (handle, name) in handles.iter_mut().zip(OPEN_MPI_HANDLES) {
        // SAFETY: only the address is used.
        *handle = unsafe { symbol::<*const c_void>(library, name)? }.expose_provenance();
    }
    let [world, errors_return, info_null, uint8, uint64, sum] = handles;
    Ok(Constants { world, errors_return, info_null, uint8, uint64, sum, ..OPEN_MPI })
}

/// # Safety
/// `T` must be a pointer to what the symbol is, and the library must stay loaded while that is used.
unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<T>(name) }
        .map(|symbol| *symbol)
        .map_err(|_| error!(Settings, "it has no `{name}`"))
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// One library's functions. Each returns an error code.
        #[allow(non_snake_case, reason = "they have MPI's names")]
        pub(crate) struct Api<H> {
            pub(super) constants: Constants<H>,
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl<H: Handle> Api<H> {
            /// # Safety
            /// The library must have this kind of handle and these constants, and stay loaded.
            unsafe fn new(library: &Library, constants: Constants<H>) -> Result<Self> {
                // SAFETY: the standard gives each function this type.
                unsafe { Ok(Self { constants, $($name: symbol(library, stringify!($name))?,)* }) }
            }
        }
    };
}

functions! {
    MPI_Abort(H, c_int);
    MPI_Allgather(*const u64, c_int, H, *mut u64, c_int, H, H);
    MPI_Cancel(*mut H);
    MPI_Comm_dup(H, *mut H);
    MPI_Comm_free(*mut H);
    MPI_Comm_rank(H, *mut c_int);
    MPI_Comm_set_errhandler(H, H);
    MPI_Comm_size(H, *mut c_int);
    MPI_Comm_split(H, c_int, c_int, *mut H);
    MPI_Comm_split_type(H, c_int, c_int, H, *mut H);
    MPI_Comm_test_inter(H, *mut c_int);
    MPI_Error_string(c_int, *mut u8, *mut c_int);
    MPI_Finalize();
    MPI_Finalized(*mut c_int);
    MPI_Get_count(*const Status, H, *mut c_int);
    MPI_Get_library_version(*mut u8, *mut c_int);
    MPI_Ibarrier(H, *mut H);
    MPI_Init_thread(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int);
    MPI_Initialized(*mut c_int);
    MPI_Irecv(*mut u8, c_int, H, c_int, c_int, H, *mut H);
    MPI_Is_thread_main(*mut c_int);
    MPI_Isend(*const u8, c_int, H, c_int, c_int, H, *mut H);
    MPI_Query_thread(*mut c_int);
    MPI_Reduce_scatter_block(*const u64, *mut u64, c_int, H, H, H);
    MPI_Test(*mut H, *mut c_int, *mut Status);
    MPI_Testsome(c_int, *mut H, *mut c_int, *mut c_int, *mut Status);
    MPI_Wait(*mut H, *mut Status);
}

/// A library with either kind of handle.
pub(crate) enum AnyApi {
    Integers(Api<c_int>),
    Pointers(Api<usize>),
}

/// Evaluates `$body` with `$api` as the [`Api`] that an [`AnyApi`] holds.
macro_rules! with_api {
    ($any:expr, |$api:ident| $body:expr) => {
        match $any {
            $crate::transport::mpi::abi::AnyApi::Integers($api) => $body,
            $crate::transport::mpi::abi::AnyApi::Pointers($api) => $body,
        }
    };
}
pub(super) use with_api;

impl AnyApi {
    /// Tells a library's interface by its symbols. The library is never unloaded.
    ///
    /// # Safety
    /// Its symbols whose names are MPI's must be those of an MPI library.
    pub(super) unsafe fn of(library: Library) -> Result<Self> {
        let (library, mut major) = (std::mem::ManuallyDrop::new(library), 0);
        // SAFETY: the caller's promise. The standard allows this call before MPI has started.
        unsafe {
            type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
            symbol::<Version>(&library, "MPI_Abi_get_version")
                .map(|version| version(&mut major, &mut 0))
                .ok();
            match open_mpi(&library) {
                _ if major > 0 => Api::new(&library, STANDARD).map(Self::Pointers),
                Ok(constants) => Api::new(&library, constants).map(Self::Pointers),
                Err(_) => Api::new(&library, MPICH).map(Self::Integers),
            }
        }
    }
}

/// Calls an MPI function, counts the call, and turns its code into a result that names it.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $api.check(
            stringify!($function),
            $crate::statistics::calls::timed(stringify!($function), || ($api.$function)($($argument),*)),
        )
    };
}
pub(super) use call;

impl<H: Handle> Api<H> {
    #[inline]
    pub(super) fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.explain(function, code)) }
    }

    #[cold]
    fn explain(&self, function: &str, code: c_int) -> crate::Error {
        // SAFETY: the room is as much as any library needs.
        let cause = text(|room| unsafe { (self.MPI_Error_string)(code, room, &mut 0) });
        error!(Transport, "{function} failed: {cause}")
    }

    /// The library's name and version.
    pub(super) fn name(&self) -> String {
        // SAFETY: as above, and it may be called at any time.
        let description = text(|room| unsafe { (self.MPI_Get_library_version)(room, &mut 0) });
        description
            .split([',', '\n'])
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub(super) fn no_status(&self) -> *mut Status {
        std::ptr::without_provenance_mut(self.constants.no_status)
    }
}

/// The most that any library writes as text.
const LONGEST_TEXT: usize = 8192;

fn text(write: impl FnOnce(*mut u8) -> c_int) -> String {
    let mut room = vec![0; LONGEST_TEXT + 1];
    write(room.as_mut_ptr());
    CStr::from_bytes_until_nul(&room).unwrap_or_default().to_string_lossy().into_owned()
}

/// Runs a call that fills in one value.
///
/// # Safety
/// `fill` must write the value if it succeeds.
#[inline]
pub(super) unsafe fn output<T>(fill: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    // SAFETY: the caller's promise.
    fill(value.as_mut_ptr()).map(|()| unsafe { value.assume_init() })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Has a compiler wrapper build a program that compares these with its `mpi.h`.
    fn check<H: std::fmt::Debug>(wrapper: &str, handles: [String; 6], constants: Constants<H>) {
        let Constants { type_shared, any_source, any_tag, no_status, source_in_status, levels, .. } =
            constants;
        let names = ["COMM_WORLD", "ERRORS_RETURN", "INFO_NULL", "UINT8_T", "UINT64_T", "SUM"];
        let mut facts = Vec::from_iter(
            names
                .iter()
                .zip(handles)
                .map(|(name, value)| format!("(intptr_t)MPI_{name} == (intptr_t){value}")),
        );
        facts.extend(
            ["FUNNELED", "SERIALIZED", "MULTIPLE"]
                .iter()
                .zip(levels)
                .map(|(name, level)| format!("MPI_THREAD_{name} == {level}")),
        );
        facts.extend([
            format!(
                "MPI_SUCCESS == 0 && MPI_COMM_TYPE_SHARED == {type_shared} && MPI_ANY_SOURCE == {any_source}"
            ),
            format!(
                "(intptr_t)MPI_STATUS_IGNORE == {no_status} && (intptr_t)MPI_STATUSES_IGNORE == {no_status}"
            ),
            format!(
                "offsetof(MPI_Status, MPI_SOURCE) == 4 * {source_in_status} && sizeof(MPI_Status) <= {}",
                size_of::<Status>()
            ),
            format!(
                "offsetof(MPI_Status, MPI_TAG) == 4 * {source_in_status} + 4 && MPI_ANY_TAG == {any_tag}"
            ),
            format!("sizeof(MPI_Comm) == {0} && sizeof(MPI_Request) == {0}", size_of::<H>()),
            format!(
                "MPI_MAX_ERROR_STRING <= {LONGEST_TEXT} && MPI_MAX_LIBRARY_VERSION_STRING <= {LONGEST_TEXT}"
            ),
        ]);
        let folder = tempfile::tempdir().unwrap();
        let headers =
            ["assert", "mpi", "stddef", "stdint"].map(|name| format!("#include <{name}.h>\n")).concat();
        let body = String::from_iter(facts.iter().map(|fact| format!("assert({fact});\n")));
        std::fs::write(folder.path().join("check.c"), format!("{headers}int main(void) {{\n{body}}}\n"))
            .unwrap();
        let run = Command::new("sh")
            .args(["-c", "\"$0\" check.c && ./a.out", wrapper])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(run.status.success(), "{wrapper}: {}", String::from_utf8_lossy(&run.stderr));
    }

    fn numbers<H: ToString + Copy>(of: Constants<H>) -> [String; 6] {
        [of.world, of.errors_return, of.info_null, of.uint8, of.uint64, of.sum]
            .map(|handle| handle.to_string())
    }

    /// `RANKFLOW_TEST_MPICC` names other wrappers than Debian's, each after its family and `=`.
    #[test]
    fn the_constants_are_those_of_each_librarys_header() {
        let debian = "openmpi=mpicc.openmpi mpich=mpicc.mpich".to_owned();
        for entry in std::env::var("RANKFLOW_TEST_MPICC").unwrap_or(debian).split_whitespace() {
            match entry.split_once('=').unwrap() {
                ("mpich", wrapper) => check(wrapper, numbers(MPICH), MPICH),
                ("standard", wrapper) => check(wrapper, numbers(STANDARD), STANDARD),
                (_, wrapper) => check(wrapper, OPEN_MPI_HANDLES.map(|name| format!("&{name}")), OPEN_MPI),
            }
        }
    }
}
