//! Follows the README, Getting started and the guides as a reader would, on real servers.
//!
//! The tests take their manifests, SQL and commands from the Markdown, and `page.rs` says how to
//! write those blocks. With `PENSTOCK_GENERATE=1`, they rewrite any shown output that is out of date.

mod databases;
mod in_cluster;
mod links;
mod local;
mod output;
mod page;
mod reader;

use std::fs;

use page::{Place, read_steps};
use penstock_e2e::checkout;

/// A [`page::Page`] fails its test if a step is left over, so it is enough that some test opens it.
#[test]
fn every_block_of_every_guide_belongs_to_a_test() {
    let mut paths = vec!["README.md".to_owned(), "docs/getting-started.md".to_owned()];
    for entry in fs::read_dir(checkout().join("docs/guides")).unwrap() {
        paths.push(format!("docs/guides/{}", entry.unwrap().file_name().display()));
    }
    for path in paths {
        for step in read_steps(&path) {
            let (tests, call) = match step.place {
                Place::Local => (include_str!("local.rs"), "Page::local"),
                Place::Cluster => (include_str!("in_cluster.rs"), "Page::in_cluster"),
            };
            let call = format!("{call}({path:?})");
            assert!(tests.contains(&call), "No test runs {step}. Add one that calls {call}.");
        }
    }
}
