//! The imports of both crates, against the drawing in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

type Name = Vec<String>;

/// The paths that one file uses.
#[derive(Default)]
struct Module {
    paths: Vec<Name>,
    /// What each name that it imports stands for.
    imports: BTreeMap<String, Name>,
}

impl Module {
    fn add(&mut self, mut path: Name, tree: &UseTree) {
        let (last, alias) = match tree {
            UseTree::Path(inner) => {
                return self.add([path, vec![inner.ident.to_string()]].concat(), &inner.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add(path.clone(), tree)),
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        path.push(last.to_string());
        self.imports.insert(alias.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(import) => self.add(Name::new(), &import.tree),
            Item::Mod(tests) if tests.ident == "tests" => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(&mut self, folder: &Path, parent: &[String]) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let mut name = parent.to_vec();
            name.extend(
                path.file_stem()
                    .unwrap()
                    .to_str()
                    .filter(|stem| !["mod", "lib"].contains(stem))
                    .map(str::to_owned),
            );
            if path.is_dir() {
                self.read(&path, &name);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let file = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
                self.0.entry(name).or_default().visit_file(&file);
            }
        }
    }

    /// The module that defines what `path` names in `module`, through any re-exports.
    fn resolve(&self, mut module: Name, path: &[String]) -> Name {
        for segment in path {
            let child = [module.clone(), vec![segment.clone()]].concat();
            match (segment.as_str(), self.0[&module].imports.get(segment)) {
                ("crate", _) => module.clear(),
                ("super", _) => drop(module.pop()),
                _ if self.0.contains_key(&child) => module = child,
                (_, Some(import)) if import[0] != *segment => return self.resolve(module, import),
                _ => break,
            }
        }
        module
    }

    /// Each pair of modules with one parent, where the first or a module inside it uses the second.
    fn uses(&self) -> BTreeSet<(Name, Name)> {
        let all = self.0.iter().flat_map(|(name, module)| {
            module.paths.iter().map(|path| (name.clone(), self.resolve(name.clone(), path)))
        });
        let siblings = |(from, to): (Name, Name)| {
            let depth = from.iter().zip(&to).position(|(one, other)| one != other)?;
            Some((from[..=depth].to_vec(), to[..=depth].to_vec()))
        };
        all.filter_map(siblings).collect()
    }
}

fn read(folder: &str) -> Crate {
    let mut sources = Crate::default();
    sources.read(&Path::new("..").join(folder), &[]);
    sources
}

const CRATES: [&str; 2] = ["comms/src", "dataflow/src"];

#[test]
fn a_module_uses_only_those_that_are_drawn_below_it() {
    let page = std::fs::read_to_string("../docs/architecture.md").unwrap();
    for folder in CRATES {
        let lines =
            page.lines().skip_while(|line| *line != folder).skip(1).take_while(|line| line.contains('|'));
        let names = lines.enumerate().flat_map(|(row, line)| {
            line.split('|').next().unwrap().split_whitespace().map(move |name| (name, row))
        });
        let (row_of, sources) = (BTreeMap::from_iter(names), read(folder));
        let modules = sources.0.keys().filter(|name| name.len() == 1).map(|name| name[0].as_str());
        assert_eq!(Vec::from_iter(row_of.keys().copied()), Vec::from_iter(modules));
        let mut uses = sources.uses();
        uses.retain(|(from, _)| from.len() == 1);
        assert!(uses.len() > row_of.len(), "the imports of {folder} were not found");
        uses.retain(|(from, to)| row_of[from[0].as_str()] >= row_of[to[0].as_str()]);
        assert!(uses.is_empty(), "in {folder}: {uses:?}");
    }
}

#[test]
fn no_modules_use_each_other_at_any_depth() {
    let circles = CRATES.map(|folder| {
        let mut uses = read(folder).uses();
        while let Some(loose) = uses.iter().find(|(from, to)| {
            uses.iter().all(|other| other.0 != *to) || uses.iter().all(|other| other.1 != *from)
        }) {
            uses.remove(&loose.clone());
        }
        Vec::from_iter(uses.iter().map(|(from, to)| format!("{} uses {}", from.join("::"), to.join("::"))))
    });
    assert!(circles.iter().all(Vec::is_empty), "{circles:#?}");
}
