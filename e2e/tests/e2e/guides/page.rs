//! Reads the fenced blocks of a Markdown page as steps that a test can run.
//!
//! | Block | Step |
//! |---|---|
//! | `yaml` | Writes the file that its first line names, as in `# pipeline.yaml`. |
//! | `diff` | Edits `pipeline.yaml`. |
//! | `sql` | Runs on the database that its first line names: `-- On the source` or `-- On the target`. |
//! | `sh` | Runs each command, which must succeed. |
//! | `console` | Runs each `$ command`, which must print the lines below it. The command must succeed, unless `$ echo $?` follows with another status. |

use std::collections::VecDeque;
use std::ops::Range;
use std::{fmt, fs};

use penstock_e2e::checkout;

/// Every step of these pages needs a cluster. On other pages, the heading ends with "in a cluster".
const KUBERNETES_PAGES: [&str; 3] =
    ["docs/guides/gitops.md", "docs/guides/install.md", "docs/guides/monitoring.md"];

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Local,
    Cluster,
}

pub struct Step {
    pub path: String,
    /// Counts the page's steps. Unlike a line number, it stays the same when output is rewritten.
    pub index: usize,
    pub heading: String,
    pub place: Place,
    pub language: String,
    /// One command of a shell block, or the whole of any other block.
    pub text: String,
    pub exit_status: i32,
    pub shown_output: Option<ShownOutput>,
}

pub struct ShownOutput {
    pub text: String,
    /// The page's lines that have the text, counted from 0.
    pub lines: Range<usize>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first_line = self.text.lines().next().unwrap_or_default();
        write!(f, "`{first_line}` under {:?} in {}", self.heading, self.path)
    }
}

/// The steps that a test has yet to run. Dropping it with steps left fails the test.
pub struct Page {
    steps: VecDeque<Step>,
}

impl Page {
    /// The page's steps that need no cluster.
    pub fn local(path: &str) -> Self {
        Self::select(path, |step| step.place == Place::Local)
    }

    /// The page's steps that need a cluster.
    pub fn in_cluster(path: &str) -> Self {
        Self::select(path, |step| step.place == Place::Cluster)
    }

    /// The steps under one heading, for a guide that refers its reader to them.
    pub fn section(path: &str, heading: &str) -> Self {
        Self::select(path, |step| step.heading == heading)
    }

    /// Only the steps that write the page's manifests.
    pub fn manifest(path: &str) -> Self {
        Self::select(path, |step| {
            ["# pipeline.yaml", "# feed.yaml"].iter().any(|name| step.text.starts_with(name))
        })
    }

    fn select(path: &str, is_wanted: impl Fn(&Step) -> bool) -> Self {
        let steps: VecDeque<Step> = read_steps(path).into_iter().filter(is_wanted).collect();
        assert!(!steps.is_empty(), "{path} has none of the steps that the test asks for");
        Self { steps }
    }

    /// Marks the command that starts with `start` as one that no test can run.
    pub fn skip(&mut self, start: &str, reason: &str) {
        let step = self.take(start);
        println!("Not running {step}, because {reason}.");
    }

    /// Removes the step that starts with `start`, for a test that carries it out by other means.
    pub fn take(&mut self, start: &str) -> Step {
        let index = self.position(start);
        self.steps.remove(index).unwrap()
    }

    /// Removes the steps that come before a heading, or before the step that starts with this text.
    pub fn take_until(&mut self, heading_or_start: &str) -> Self {
        let index = self.position(heading_or_start);
        Self { steps: self.steps.drain(..index).collect() }
    }

    pub fn next_step(&mut self) -> Option<Step> {
        self.steps.pop_front()
    }

    fn position(&self, heading_or_start: &str) -> usize {
        let matches = |step: &Step| {
            step.heading == heading_or_start || step.text.starts_with(heading_or_start)
        };
        let position = self.steps.iter().position(matches);
        position.unwrap_or_else(|| panic!("no remaining step matches {heading_or_start:?}"))
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Some(step) = self.steps.front()
            && !std::thread::panicking()
        {
            panic!("The test did not run {step}.");
        }
    }
}

pub fn read_steps(path: &str) -> Vec<Step> {
    let markdown = fs::read_to_string(checkout().join(path)).unwrap();
    let mut parser = Parser { path, heading: "", steps: Vec::new() };
    let mut lines = markdown.lines().enumerate();
    while let Some((_, line)) = lines.next() {
        if let Some(language) = line.trim_start().strip_prefix("```") {
            let block = lines.by_ref().take_while(|(_, line)| line.trim_start() != "```");
            parser.add_block(language, &Vec::from_iter(block));
        } else if line.starts_with('#') {
            parser.heading = line.trim_start_matches(['#', ' ']);
        }
    }
    parser.steps
}

struct Parser<'a> {
    path: &'a str,
    heading: &'a str,
    steps: Vec<Step>,
}

/// A line of the page, after its number.
type Line<'a> = (usize, &'a str);

impl Parser<'_> {
    fn add_block(&mut self, language: &str, lines: &[Line]) {
        match language {
            "console" => self.add_console_block(lines),
            "sh" => {
                for command in join(lines).replace("\\\n", "").lines() {
                    if !command.is_empty() && !command.starts_with('#') {
                        self.add_step("sh", command, None);
                    }
                }
            }
            _ => self.add_step(language, &join(lines), None),
        }
    }

    fn add_console_block(&mut self, lines: &[Line]) {
        for command_and_output in lines.chunk_by(|_, (_, next)| !next.starts_with("$ ")) {
            let ((number, prompt), output) = command_and_output.split_first().unwrap();
            let command = prompt.strip_prefix("$ ").expect("a console block starts with `$ `");
            if command == "echo $?" {
                self.steps.last_mut().unwrap().exit_status = join(output).trim().parse().unwrap();
            } else {
                let lines = number + 1..number + 1 + output.len();
                self.add_step("sh", command, Some(ShownOutput { text: join(output), lines }));
            }
        }
    }

    fn add_step(&mut self, language: &str, text: &str, shown_output: Option<ShownOutput>) {
        let needs_cluster =
            KUBERNETES_PAGES.contains(&self.path) || self.heading.ends_with("in a cluster");
        self.steps.push(Step {
            path: self.path.into(),
            index: self.steps.len(),
            heading: self.heading.into(),
            place: if needs_cluster { Place::Cluster } else { Place::Local },
            language: language.into(),
            text: text.into(),
            exit_status: 0,
            shown_output,
        });
    }
}

fn join(lines: &[Line]) -> String {
    lines.iter().map(|(_, line)| format!("{line}\n")).collect()
}
