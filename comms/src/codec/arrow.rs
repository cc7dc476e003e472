//! Arrow's batches of columns.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use super::foreign::failed;
use super::{Codec, Record};
use crate::Result;

/// The codec of a `RecordBatch`: an Arrow IPC stream with its schema and that one batch.
pub enum ArrowStream {}

impl Record for RecordBatch {
    type Codec = ArrowStream;
}

fn write(batch: &RecordBatch, out: impl Write) -> Result<()> {
    let written = StreamWriter::try_new(out, batch.schema_ref()).and_then(|mut stream| stream.write(batch));
    written.map_err(|cause| failed::<RecordBatch>("encode", cause))
}

struct Counter(usize);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Codec<RecordBatch> for ArrowStream {
    by_value!(RecordBatch);

    fn size(batch: &RecordBatch) -> Result<usize> {
        let mut counter = Counter(0);
        write(batch, &mut counter).map(|()| counter.0)
    }

    fn encode(batch: &RecordBatch, out: &mut [u8]) -> Result<()> {
        write(batch, out)
    }

    fn view(bytes: &[u8]) -> Result<RecordBatch> {
        let batch = StreamReader::try_new(bytes, None).and_then(|mut stream| stream.next().transpose());
        batch
            .map_err(|cause| failed::<RecordBatch>("decode", cause))?
            .ok_or_else(|| failed::<RecordBatch>("decode", "it has no batch"))
    }

    fn is_canonical() -> bool {
        false
    }

    fn canonicalize(_: &mut [u8]) -> Result<()> {
        Err(failed::<RecordBatch>(
            "make a key of",
            "equal batches may differ in their bytes; use `partition_by_column`",
        ))
    }
}
