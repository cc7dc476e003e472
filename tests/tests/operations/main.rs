//! The operations that move and combine records, against plain sequential versions.

mod case;
mod combining;
mod feedback;
mod misuse;
mod moving;
mod own;
mod scale;
