//! Finding the MPI library that belongs to the launcher.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use super::abi::AnyApi;
use crate::Result;
use crate::error::error;

/// The names of libraries, by their interface. A plain `libmpi.so` could be of either.
const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi_ibm.so.3"];
const MPICH: &[&str] = &["libmpi_cray.so.12", "libmpi.so.12", "libmpich.so.12"];
const STANDARD: &[&str] = &["libmpi_abi.so.1"];
/// Where an installation keeps them.
const FOLDERS: [&str; 3] = ["lib", "lib64", "lib/release"];

/// Which libraries can talk to a launcher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Family {
    OpenMpi,
    Mpich,
    #[default]
    Any,
}

/// What is known of where the library is.
pub(crate) struct Clues {
    /// The one that the settings name.
    pub(crate) named: Option<PathBuf>,
    pub(crate) family: Family,
    /// A program of the installation.
    pub(crate) program: Option<PathBuf>,
}

impl Clues {
    fn names(&self) -> Vec<&'static str> {
        match self.family {
            Family::OpenMpi => [OPEN_MPI, STANDARD].concat(),
            Family::Mpich => [MPICH, STANDARD].concat(),
            Family::Any => [OPEN_MPI, MPICH, STANDARD].concat(),
        }
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let home = self.program.iter().filter_map(|program| program.parent()?.parent());
        home.flat_map(|home| FOLDERS.map(|folder| home.join(folder))).filter(|folder| folder.is_dir())
    }

    /// Beside the program, and then wherever the loader looks.
    fn candidates(&self) -> Vec<PathBuf> {
        let in_folder = |folder: PathBuf| self.names().into_iter().map(move |name| folder.join(name));
        self.folders().chain([PathBuf::new()]).flat_map(in_folder).collect()
    }

    fn not_found(&self, broken: &str) -> crate::Error {
        error!(
            Settings,
            "no MPI library was found: there is no {} in {}the loader's path; load your MPI's module, or set \
             RANKFLOW_MPI_LIBRARY to its library{broken}",
            self.names().join(" or "),
            String::from_iter(self.folders().map(|folder| format!("{} or ", folder.display())))
        )
    }
}

fn open(path: &Path) -> Result<AnyApi> {
    // SAFETY: it is an MPI library, by its name or on the user's word. Its plug-ins need its symbols.
    let library = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) };
    let explain =
        |error: libloading::Error| crate::Error::msg(std::error::Error::source(&error).unwrap_or(&error));
    // SAFETY: as above.
    unsafe { AnyApi::of(library.map_err(explain)?) }
}

/// The library that this process already has, by linking or by loading.
pub(super) fn in_process() -> Result<AnyApi> {
    // SAFETY: whatever has MPI's names is MPI.
    unsafe { AnyApi::of(Library::this()) }
}

pub(super) fn find(clues: &Clues) -> Result<AnyApi> {
    if let Some(path) = &clues.named {
        let path_text = path.display();
        return open(path).map_err(|cause| {
            error!(Settings, "RANKFLOW_MPI_LIBRARY is {path_text}, which is no MPI library: {cause}")
        });
    }
    if let Ok(api) = in_process() {
        return Ok(api);
    }
    let mut broken = String::new();
    for path in &clues.candidates() {
        match open(path) {
            Ok(api) => return Ok(api),
            Err(cause) if cause.to_string().starts_with(&format!("{}: cannot open", path.display())) => {}
            Err(cause) => broken += &format!("\n  {} did not load: {cause}", path.display()),
        }
    }
    Err(clues.not_found(&broken))
}

/// The one library of this process, which the first job finds.
pub(super) fn load(find: impl FnOnce() -> Result<AnyApi>) -> Result<&'static AnyApi> {
    static LOADED: Mutex<Option<&'static AnyApi>> = Mutex::new(None);
    let loaded = &mut *LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.map_or_else(|| find().map(|api| *loaded.insert(Box::leak(Box::new(api)))), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_looks_beside_the_launcher_first_and_only_for_its_family() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("lib64")).unwrap();
        let clues =
            Clues { named: None, family: Family::OpenMpi, program: Some(home.path().join("bin/prted")) };
        let names = ["libmpi.so.40", "libmpi_ibm.so.3", "libmpi_abi.so.1"];
        let beside = names.map(|name| home.path().join("lib64").join(name));
        assert_eq!(clues.candidates(), [beside, names.map(PathBuf::from)].concat());
        let report = clues.not_found("").to_string();
        assert!(names.iter().all(|name| report.contains(name)), "{report}");
        assert!(
            report.contains(&format!("in {}/lib64 or the loader's path", home.path().display())),
            "{report}"
        );
    }
}
