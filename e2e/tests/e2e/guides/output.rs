//! Compares what a command printed with what its page shows, and rewrites the page on request.

use std::fs;
use std::sync::Mutex;

use penstock_e2e::checkout;

use super::page::{Step, read_steps};

const SIZE_UNITS: [&str; 4] = ["B", "KiB", "MiB", "GiB"];

pub fn is_refreshing() -> bool {
    std::env::var_os("PENSTOCK_GENERATE").is_some()
}

/// Ignores alignment, times, durations, sizes, row estimates, positions, event ids and the random end of a slot's name.
pub fn is_same(shown: &str, printed: &str) -> bool {
    let comparable = |text: &str| Vec::from_iter(text.trim_end().lines().map(stable_words));
    comparable(shown) == comparable(printed)
}

fn stable_words(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        if SIZE_UNITS.contains(&word) {
            words.pop();
            words.push("SIZE".into());
        } else if words.last().is_some_and(|last| last == "about") && word.parse::<u64>().is_ok() {
            words.push("ESTIMATE".into());
        } else if words.last().is_some_and(|last| last == "position") && word.contains(':') {
            words.push("POSITION".into());
        } else if words.last().is_some_and(|last| last == "id:" || last == "retry:") {
            words.push("EVENT FIELD".into());
        } else if word.starts_with(r#"{"id":""#) {
            // A Sink's change has its id first and its time last.
            let members = Vec::from_iter(word.split(','));
            words.push(members[1..members.len() - 1].join(","));
        } else if is_time_or_duration(word) {
            words.push("TIME".into());
        } else if word.contains("penstock_default_") {
            words.push(word.rsplit_once('_').unwrap().0.into());
        } else {
            words.push(word.into());
        }
    }
    words
}

/// Such as `2025-01-31T23:59:59Z` or `2m5s`.
fn is_time_or_duration(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit())
        && word.ends_with(['Z', 'm', 's'])
        && word.chars().all(|character| "0123456789-:.TZms".contains(character))
}

/// Replaces the output that the page shows for `step`.
pub fn refresh(step: &Step, printed: &str) {
    static PAGES: Mutex<()> = Mutex::new(());
    let _lock = PAGES.lock().unwrap();
    // Another test may have rewritten the same page, and moved this step's lines.
    let shown = read_steps(&step.path).remove(step.index).shown_output.unwrap();
    let path = checkout().join(&step.path);
    let markdown = fs::read_to_string(&path).unwrap();
    let mut lines = Vec::from_iter(markdown.lines());
    lines.splice(shown.lines, printed.trim_end().lines().map(str::trim_end));

    // A rename is atomic, so a test that opens the page meanwhile reads all of it.
    let draft = path.with_extension("draft");
    fs::write(&draft, lines.join("\n") + "\n").unwrap();
    fs::rename(draft, path).unwrap();
}

#[test]
fn only_what_varies_between_runs_is_ignored() {
    assert!(is_same(
        "2025-01-31T23:59:59Z penstock_default_p_1a2b   0s   0 B\n",
        "2026-02-01T00:00:00.5Z penstock_default_p_ffff 1m2s 1.50 KiB\n\n",
    ));
    assert!(is_same("about 3 rows", "about 0 rows"));
    assert!(!is_same("(3 rows)", "(4 rows)"));
    assert!(!is_same("one line", "one line\nand another"));
    assert!(!is_same("penstock_default_p_1a2b", "penstock_default_q_1a2b"));
}
