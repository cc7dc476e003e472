//! A source's settings, whatever its format.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use super::window::Window;

const DEFAULT_MAX_RECORD: usize = 256 << 20;

#[derive(Clone)]
pub(in crate::files) struct Options {
    pub(super) paths: Vec<PathBuf>,
    pub(super) is_verbatim: bool,
    pub(in crate::files) max_record: usize,
    pub(super) encoding: Option<String>,
    /// Pipes whose header has been read, which cannot be opened again.
    pub(super) begun: Rc<RefCell<Vec<(PathBuf, Window)>>>,
}

impl Options {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            is_verbatim: false,
            max_record: DEFAULT_MAX_RECORD,
            encoding: None,
            begun: Rc::default(),
        }
    }
}
