//! The worker's result types. A check collects several problems, so that one `check` reports them all.

use std::convert::Infallible;

use penstock_crds::Problem;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// The result of work that ends only by failing.
pub type Forever<E = Problem> = Result<Infallible, E>;

/// The remedy for a deadlock, on any database.
pub const DEADLOCK: &str = "Nothing to do: the server has ended the deadlock, and the worker tries again. If it keeps happening, find the other session that locks the pipeline's tables.";

/// The result of a check that goes on after a problem.
pub type Checked<T> = Result<T, Problems>;

/// A list of distinct problems. When it is returned as an error, it is never empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        if !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// Returns the value of a success. A failure is added to the list, so that the caller can go on.
    pub fn note<T>(&mut self, result: Result<T, impl Into<Self>>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(problems) => {
                self.extend(problems.into());
                None
            }
        }
    }

    /// Returns `value` if there are no problems, and the problems otherwise.
    pub fn or<T>(self, value: T) -> Checked<T> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub fn first(&self) -> Problem {
        self.0[0].clone()
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        for problem in problems {
            self.push(problem);
        }
    }
}

impl IntoIterator for Problems {
    type Item = Problem;
    type IntoIter = std::vec::IntoIter<Problem>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
