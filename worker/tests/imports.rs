//! Imports go one way: no crate has an import cycle, and the worker's folders are layers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// A folder of the worker may import only those before it.
const LAYERS: [&str; 26] = [
    "memory",
    "watchdog",
    "model",
    "config",
    "connector",
    "status",
    "checkpoint",
    "transform",
    "chunk",
    "batch",
    "apply",
    "plan",
    "registry",
    "context",
    "isolation",
    "stream",
    "copy",
    "verify",
    "run",
    "commands",
    "postgres",
    "mysql",
    "feed",
    "sink",
    "backfill",
    "state",
];

/// A connector knows only these folders, and so nothing of the engine or of another connector.
const BELOW_CONNECTORS: [&str; 4] = ["watchdog", "model", "config", "connector"];

const CRATE_ROOTS: [&str; 7] = [
    "crds/src/lib.rs",
    "telemetry/src/lib.rs",
    "operator/src/main.rs",
    "worker/src/main.rs",
    "e2e/src/lib.rs",
    "e2e/src/bin/bench/main.rs",
    "e2e/tests/e2e/main.rs",
];

#[test]
fn no_crate_has_an_import_cycle() {
    let mut cycles = Vec::new();
    for root in CRATE_ROOTS {
        let mut imports = Crate::read(root).imports();
        // Whatever is left after peeling off both ends of every chain is part of a cycle.
        loop {
            let imported: BTreeSet<_> = imports.values().flatten().cloned().collect();
            let modules: BTreeSet<_> = imports.keys().cloned().collect();
            imports.retain(|module, to| imported.contains(module) && !to.is_disjoint(&modules));
            if imports.len() == modules.len() {
                break;
            }
        }
        for (module, to) in &imports {
            for to in to.iter().filter(|to| imports.contains_key(*to)) {
                cycles.push(format!("{root}: {} imports {}", module.join("::"), to.join("::")));
            }
        }
    }
    assert!(cycles.is_empty(), "{}", cycles.join("\n"));
}

#[test]
fn the_workers_folders_import_only_the_layers_below_them() {
    let rank = |folder: &str| LAYERS.iter().position(|layer| *layer == folder);
    let imports = Crate::read("worker/src/main.rs").imports();
    assert!(imports.len() > 100, "the modules were not found");
    for (module, imported) in &imports {
        let Some(from) = module.first().filter(|folder| *folder != "cli") else { continue };
        let own_rank = rank(from).unwrap_or_else(|| panic!("{from} has no place in LAYERS"));
        for to in imported.iter().filter_map(|path| path.first()).filter(|to| *to != from) {
            let is_allowed = match from.as_str() {
                "postgres" | "mysql" => BELOW_CONNECTORS.contains(&to.as_str()),
                _ => rank(to).is_some_and(|rank| rank < own_rank),
            };
            assert!(is_allowed, "{} imports {to}", module.join("::"));
        }
    }
}

/// The names from the crate's root down to a module or an item.
type ModulePath = Vec<String>;

fn child_path(parent: &[String], name: &str) -> ModulePath {
    parent.iter().cloned().chain([name.into()]).collect()
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

#[derive(Default)]
struct Module {
    /// The names that its `use` items bring in, each with its path as written.
    uses: BTreeMap<String, Vec<String>>,
    /// Every path that it mentions, as written.
    paths: Vec<Vec<String>>,
}

impl Crate {
    fn read(root: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(root);
        let mut modules = Self::default();
        modules.read_module(Vec::new(), &root, root.parent().unwrap().into());
        modules
    }

    /// `folder` is where the module's children are. Unit tests may import what they like.
    fn read_module(&mut self, path: ModulePath, file: &Path, folder: PathBuf) {
        let mut module = Module::default();
        for item in syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items {
            let Item::Mod(child) = item else {
                module.visit_item(&item);
                continue;
            };
            let is_for_tests = child.attrs.iter().any(|attribute| attribute.path().is_ident("cfg"));
            if child.content.is_none() && !is_for_tests {
                let name = child.ident.to_string();
                let flat = folder.join(format!("{name}.rs"));
                let file = if flat.exists() { flat } else { folder.join(&name).join("mod.rs") };
                self.read_module(child_path(&path, &name), &file, folder.join(name));
            }
        }
        self.0.insert(path, module);
    }

    /// For each module, the other modules that define what it uses.
    fn imports(&self) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
        let imports_of = |(from, module): (&ModulePath, &Module)| {
            let defining = module.paths.iter().filter_map(|path| self.resolve(from, path));
            (from.clone(), defining.filter(|to| to != from).collect())
        };
        self.0.iter().map(imports_of).collect()
    }

    /// Follows a path, through any re-exports, to the module that defines its item.
    fn resolve(&self, from: &ModulePath, path: &[String]) -> Option<ModulePath> {
        let Some((name, rest)) = path.split_first() else { return Some(from.clone()) };
        let child = child_path(from, name);
        match name.as_str() {
            "crate" => self.resolve(&Vec::new(), rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(&from[..from.len().checked_sub(1)?].to_vec(), rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => match self.0[from].uses.get(name) {
                Some(used) if used[0] != *name => self.resolve(from, &[used, rest].concat()),
                _ => Some(from.clone()),
            },
        }
    }
}

impl Module {
    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.add_use(path, &next.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        let alias = if alias == "self" { path.last().unwrap().clone() } else { alias.to_string() };
        path.push(name.to_string());
        self.uses.insert(alias, path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A path of one name is a local, or something that a `use` has already brought in.
        if path.segments.len() > 1 {
            self.paths
                .push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    // `pub(super)` and the like import nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
