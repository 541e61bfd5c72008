//! Checks that every relative link in the Markdown leads to a file, and to a heading in that file.

use std::fs;
use std::path::{Path, PathBuf};

use penstock_e2e::checkout;

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut pages = vec![checkout().join("README.md"), checkout().join("CONTRIBUTING.md")];
    find_pages(&checkout().join("docs"), &mut pages);

    let mut broken = Vec::new();
    for page in pages {
        for line in prose_lines(&page) {
            for after_text in line.split("](").skip(1) {
                let link = after_text.split(')').next().unwrap();
                if !link.contains("://") && !resolves(&page, link) {
                    broken.push(format!("{}: {link}", page.display()));
                }
            }
        }
    }
    assert!(broken.is_empty(), "These links are broken: {broken:#?}");
}

fn find_pages(folder: &Path, pages: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            find_pages(&path, pages);
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
}

/// The lines that are outside fenced blocks.
fn prose_lines(page: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    let mut is_in_block = false;
    for line in fs::read_to_string(page).unwrap().lines() {
        if line.trim_start().starts_with("```") {
            is_in_block = !is_in_block;
        } else if !is_in_block {
            lines.push(line.to_owned());
        }
    }
    lines
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let destination = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    if anchor.is_empty() {
        return destination.exists();
    }
    let has_anchor = |line: &String| line.starts_with('#') && anchor_of(line) == anchor;
    destination.is_file() && prose_lines(&destination).iter().any(has_anchor)
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || matches!(character, '-' | '_'));
    anchor
}
