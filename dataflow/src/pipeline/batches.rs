//! Steps on Arrow's batches.

use super::job::Run;
use super::parts::{Cut, Parts};
use super::{Flow, Stream};
use crate::files::arrow::RecordBatch;
use crate::files::split_by_column;
use crate::{Partition, Result};

impl<'r, S: Flow<'r, RecordBatch>> Stream<'r, RecordBatch, S> {
    /// Brings the rows with equal values of `column` to the same task, still as batches.
    #[track_caller]
    pub fn partition_by_column(self, column: impl Into<String>) -> Stream<'r, RecordBatch> {
        let (column, tasks) = (column.into(), self.about.pipeline.tasks.len());
        let open = |run: &Run<'r>| {
            Ok(Partition::between(&run.scope, &run.tasks, &run.tasks).by(|part: &Part| part.0))
        };
        self.then::<Part, _>("split_by_column", move |_| {
            Parts::<Part, _>::new(ByColumn(column.clone(), tasks))
        })
        .unlisted()
        .exchange::<Part, _, _>("partition_by_column", open)
        .map(|(_, batch)| batch)
        .unlisted()
        .boxed()
    }
}

/// Rows, with the position of their task.
type Part = (usize, RecordBatch);

struct ByColumn(String, usize);

impl Cut<RecordBatch, Part> for ByColumn {
    fn cut(&mut self, batch: RecordBatch, each: impl FnMut(Part) -> Result<()>) -> Result<()> {
        split_by_column(&batch, &self.0, self.1)?.into_iter().try_for_each(each)
    }
}
