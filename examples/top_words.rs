//! The README's word count. A test holds the two to each other, so that its figure is for this program.

use rankflow::files::{Source, TextLines};
use rankflow::pipeline::Pipeline;

fn main() -> std::process::ExitCode {
    rankflow::run(|net| {
        Pipeline::new(net)
            .read(Source::new(TextLines::new(), std::env::args_os().skip(1)))
            .words()
            .counts()
            .top_k(10, |a, b| b.1.cmp(&a.1))
            .for_each(|(word, count)| println!("{word}\t{count}"))
            .run()
    })
}
