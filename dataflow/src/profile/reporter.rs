//! The observer of every job: it writes the profile's files, and shows progress.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::digest::Digest;
use super::progress::Screen;
use super::wording::tell;
use super::{report, summary, trace};
use crate::statistics::{Observer, Profile, WorkDone};
use crate::{Error, ErrorKind, Result};

const REPORT: &str = "report.html";
const TRACE: &str = "trace.json";
const DIGEST: &str = "profile.json";

/// Writes the profile, and shows progress.
#[derive(Debug, Default)]
pub struct Reporter(Mutex<Screen>);

impl Reporter {
    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Reporter {
    /// It also removes an earlier profile, which would pass for this job's if that were killed.
    fn prepare(&self, folder: &Path) -> Result<()> {
        for name in [REPORT, TRACE, DIGEST] {
            write(folder, name, b"")?;
            // Another job with the same folder may have been quicker.
            let _ = fs::remove_file(folder.join(name));
        }
        Ok(())
    }

    fn report(&self, folder: &Path, profile: &Profile) -> Result<()> {
        let mut digest = Digest::of(profile);
        digest.findings = super::findings::of(&digest);
        write(folder, DIGEST, &serde_json::to_vec(&digest)?)?;
        write(folder, TRACE, &trace::render(profile)?)?;
        write(folder, REPORT, report::render(profile, &digest)?.as_bytes())?;
        if !profile.is_running {
            tell("profile", summary::lines(&digest, &folder.join(REPORT)));
        }
        Ok(())
    }

    fn progress(&self, now: Duration, work: &[WorkDone]) {
        self.screen().show(now, work);
    }

    fn clear_progress(&self) {
        self.screen().clear();
    }
}

/// It makes the folder each time, because a rank on another host may report a failure. Who reads
/// meanwhile gets the last version whole.
fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let (path, draft) = (
        folder.join(name),
        folder.join(format!(".{name}-{}-{:?}", std::process::id(), std::thread::current().id())),
    );
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&draft, bytes));
    written.and_then(|()| fs::rename(&draft, &path)).map_err(|cause| {
        let _ = fs::remove_file(&draft);
        let advice = "set RANKFLOW_PROFILE to a folder that can be written";
        Error::new(ErrorKind::Settings, format!("cannot write {}: {cause}; {advice}", path.display()))
    })
}
