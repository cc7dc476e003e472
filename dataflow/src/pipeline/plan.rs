//! The steps of a job as a graph, and how it is printed.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Write;
use std::panic::Location;
use std::rc::Rc;

use crate::codec::Shape;
use crate::edge::EdgeSpec;
use crate::{Network, Record, Result};

/// One step, and through its inputs all that come before it.
pub(super) struct Node {
    pub(super) name: &'static str,
    location: Cell<&'static Location<'static>>,
    /// The program's name for the stage that it starts.
    stage_name: RefCell<Option<String>>,
    inputs: Vec<Rc<Node>>,
    /// How many steps come before it, at the most.
    pub(super) depth: u64,
    /// Whether its input comes over an edge, which makes it the start of a stage.
    is_exchange: bool,
    /// Whether a later step depends on the order of its records.
    is_order_needed: Cell<bool>,
    /// Whether a later step gives each split of its input a watermark.
    are_splits_needed: Cell<bool>,
    may_join_lines: Cell<bool>,
    /// Whether it makes its job one that a signal winds up.
    pub(super) is_streaming: Cell<bool>,
    /// The group whose container it looks records up in.
    pub(super) asks: OnceCell<Network>,
    /// Only in a job with checkpoints: what its state depends on, or why it cannot be saved.
    saved_as: RefCell<Option<Result<String, String>>>,
}

impl Node {
    /// A step that runs in the loop of its inputs.
    #[track_caller]
    pub(super) fn fused(name: &'static str, inputs: &[&Rc<Self>]) -> Rc<Self> {
        Rc::new(Self::new(name, inputs))
    }

    #[track_caller]
    pub(super) fn source(name: &'static str, is_saved: bool) -> Rc<Self> {
        Rc::new(Self { saved_as: RefCell::new(is_saved.then(|| Ok(String::new()))), ..Self::new(name, &[]) })
    }

    #[track_caller]
    pub(super) fn exchange(name: &'static str, inputs: &[&Rc<Self>]) -> Rc<Self> {
        Rc::new(Self { is_exchange: true, ..Self::new(name, inputs) })
    }

    #[track_caller]
    fn new(name: &'static str, inputs: &[&Rc<Self>]) -> Self {
        let depth = inputs.iter().map(|input| input.depth + 1).max().unwrap_or(0);
        let is_saved = inputs.iter().any(|input| input.saved_as.borrow().is_some());
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        Self {
            name,
            location: Cell::new(Location::caller()),
            depth,
            stage_name: RefCell::new(None),
            inputs,
            is_exchange: false,
            is_order_needed: Cell::new(false),
            are_splits_needed: Cell::new(false),
            may_join_lines: Cell::new(false),
            is_streaming: Cell::new(false),
            asks: OnceCell::new(),
            saved_as: RefCell::new(is_saved.then(|| Ok(String::new()))),
        }
    }

    pub(super) fn location(&self) -> &'static Location<'static> {
        self.location.get()
    }

    pub(super) fn place_at(&self, location: &'static Location<'static>) {
        self.location.set(location);
    }

    /// Adds a type or a setting that its saved state depends on.
    pub(super) fn describe(&self, detail: impl FnOnce() -> String) {
        if let Some(Ok(details)) = &mut *self.saved_as.borrow_mut() {
            *details += &format!(" {}", detail().replace('\n', " "));
        }
    }

    /// The same for the type of its records.
    pub(super) fn describe_type<T: Record>(&self) {
        self.describe(|| Shape::of::<T>().to_string());
    }

    /// Has a job with checkpoints refused, with the `reason` and what to do.
    pub(super) fn cannot_be_saved(&self, reason: &str) {
        self.saved_as.borrow_mut().iter_mut().for_each(|own| *own = Err(reason.to_owned()));
    }

    /// The step before a fused one, which stands for both from now on.
    pub(super) fn merged_into_input(&self) -> Rc<Self> {
        if let Some(Ok(details)) = &*self.saved_as.borrow()
            && !details.is_empty()
        {
            self.inputs[0].describe(|| details.trim_start().to_owned());
        }
        self.inputs[0].clone()
    }

    /// Notes that the order of its records matters, and so that of the steps before it in its stage.
    pub(super) fn keep_order(&self) {
        if !self.is_order_needed.replace(true) && !self.is_exchange {
            self.inputs.iter().for_each(|input| input.keep_order());
        }
    }

    pub(super) fn is_order_needed(&self) -> bool {
        self.is_order_needed.get()
    }

    /// Notes that the source of its stage must not cut or deal its input by the number of tasks,
    /// since that would decide which records are late.
    pub(super) fn keep_splits(&self) {
        self.keep_order();
        if !self.are_splits_needed.replace(true) && !self.is_exchange {
            self.inputs.iter().for_each(|input| input.keep_splits());
        }
    }

    pub(super) fn are_splits_needed(&self) -> bool {
        self.are_splits_needed.get()
    }

    /// Notes that the next step takes a line end for white space.
    pub(super) fn let_join_lines(&self) {
        self.may_join_lines.set(true);
    }

    pub(super) fn may_join_lines(&self) -> bool {
        self.may_join_lines.get()
    }

    /// Names the source or the exchange that its stage starts with.
    pub(super) fn name_stage(&self, name: String) {
        match &self.inputs[..] {
            [input] if !self.is_exchange => input.name_stage(name),
            _ => *self.stage_name.borrow_mut() = Some(name),
        }
    }

    /// Has reports on an edge name this step and its place in the program.
    pub(super) fn mark(&self, spec: EdgeSpec) -> EdgeSpec {
        spec.named(self.label()).opened_at(self.location())
    }

    /// For reports: the program's name for it, or else its own and its place in the program.
    pub(super) fn label(&self) -> String {
        let place = || format!("{} at {}:{}", self.name, self.location().file(), self.location().line());
        self.stage_name.borrow().clone().unwrap_or_else(place)
    }
}

/// Whether any step that leads to `outputs` is a streaming one.
pub(super) fn is_streaming(outputs: &[Rc<Node>]) -> bool {
    steps(outputs).iter().any(|node| node.is_streaming.get())
}

/// Waits until the groups are quiet that the steps before `outputs` ask.
pub(super) fn await_mail(outputs: &[Rc<Node>]) -> Result<()> {
    steps(outputs).iter().filter_map(|node| node.asks.get()).try_for_each(Network::quiet)
}

/// A line for each step that leads to `outputs`, with all that its saved state depends on. Or why one cannot be saved.
pub(super) fn in_full(outputs: &[Rc<Node>]) -> Result<String, String> {
    let order = steps(outputs);
    let line = |node: &&Rc<Node>| {
        let refusal = |reason| format!("the {} cannot be part of a checkpoint: {reason}", node.label());
        let details = node.saved_as.borrow().clone().transpose().map_err(refusal)?.unwrap_or_default();
        let number = |input| order.iter().position(|other| Rc::ptr_eq(other, input)).unwrap_or_default() + 1;
        Ok(format!("{:?} {}{details}\n", Vec::from_iter(node.inputs.iter().map(number)), node.name))
    };
    order.iter().map(line).collect()
}

/// A line for each run of fused steps that lead to `outputs`.
pub(super) fn render(outputs: &[Rc<Node>]) -> String {
    let order = steps(outputs);
    let readers =
        |node| order.iter().flat_map(|reader| &reader.inputs).filter(move |&input| Rc::ptr_eq(input, node));
    let mut lines: Vec<(String, &Rc<Node>)> = Vec::new();
    for &node in &order {
        let line_of = |input| lines.iter().position(|(_, last)| Rc::ptr_eq(last, input));
        let before: Vec<usize> = node.inputs.iter().filter_map(line_of).collect();
        match (&node.inputs[..], &before[..]) {
            ([input], &[line]) if !node.is_exchange && readers(input).count() == 1 => {
                lines[line] = (format!("{} -> {}", lines[line].0, node.name), node);
            }
            ([], _) => lines.push((node.name.to_owned(), node)),
            _ => {
                let before: Vec<_> = before.iter().map(|line| format!("[{}]", line + 1)).collect();
                let arrow = if node.is_exchange { "=>" } else { "->" };
                lines.push((format!("{} {arrow} {}", before.join(" "), node.name), node));
            }
        }
    }
    lines.iter().zip(1..).fold(String::new(), |mut text, ((line, _), number)| {
        let _ = write!(text, "\n[{number}] {line}");
        text
    })
}

/// Each step that leads to `outputs`, once and after its inputs.
fn steps(outputs: &[Rc<Node>]) -> Vec<&Rc<Node>> {
    let mut order = Vec::new();
    outputs.iter().for_each(|output| visit(output, &mut order));
    order
}

fn visit<'a>(node: &'a Rc<Node>, order: &mut Vec<&'a Rc<Node>>) {
    if !order.iter().any(|seen| Rc::ptr_eq(seen, node)) {
        node.inputs.iter().for_each(|input| visit(input, order));
        order.push(node);
    }
}
