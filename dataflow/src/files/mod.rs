//! Reading and writing files from many tasks.
