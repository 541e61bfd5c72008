//! Id generators: the sequences, identity columns, AUTO_INCREMENT counters and default expressions
//! with which a source gives ids to new rows.

use crate::model::Name;

/// The id generator of one source column.
#[derive(Clone, Debug, PartialEq)]
pub struct Generator {
    /// The column's index among the replicated columns.
    pub column: usize,
    pub method: Method,
    /// The counter that the ids come from, if there is one.
    pub sequence: Option<Sequence>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// The column gets the sequence's next value, unchanged.
    NextValue,
    /// The column has any other default, given here in the source's SQL dialect.
    Expression(String),
}

/// A sequence, an identity or an AUTO_INCREMENT counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequence {
    /// An AUTO_INCREMENT counter has no name of its own, so it uses its table's name.
    pub name: Name,
    /// Whether the sequence is a separate object, which other columns or the application may also use.
    pub is_shared: bool,
    pub increment: i128,
    pub min: i128,
    pub max: i128,
    pub cycles: bool,
    /// Its other settings, as clauses of its own database's CREATE SEQUENCE.
    pub options: String,
}

impl Generator {
    /// Returns the sequence, if the column gets the sequence's values unchanged.
    pub fn plain_sequence(&self) -> Option<&Sequence> {
        match self.method {
            Method::NextValue => self.sequence.as_ref(),
            Method::Expression(_) => None,
        }
    }
}

impl Sequence {
    /// Whether it belongs to one column, counts up by one and does not cycle.
    pub fn is_like_auto_increment(&self) -> bool {
        self.increment == 1 && !self.is_shared && !self.cycles
    }

    /// Returns the value that follows `last`. The result is out of bounds if the sequence is
    /// exhausted and does not cycle.
    pub fn after(&self, last: i128) -> i128 {
        let next = last + self.increment;
        if !self.cycles || (self.min..=self.max).contains(&next) {
            next
        } else if self.increment > 0 {
            self.min
        } else {
            self.max
        }
    }

    /// Advances from `next` in whole increments, and returns the first value at or past `bound`.
    pub fn reach(&self, next: i128, bound: i128) -> i128 {
        let distance = ((bound - next) * self.increment.signum()).max(0).unsigned_abs();
        let steps = distance.div_ceil(self.increment.unsigned_abs());
        next + steps as i128 * self.increment
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_moves_in_its_own_steps_and_never_back() {
        let sequence = |increment, cycles| Sequence {
            options: String::new(),
            name: Name::default(),
            is_shared: false,
            increment,
            min: -99,
            max: 99,
            cycles,
        };
        assert_eq!(
            [0, 1, 2, 11, 12].map(|bound| sequence(10, false).reach(1, bound)),
            [1, 1, 11, 11, 21]
        );
        assert_eq!([5, -1, -2].map(|bound| sequence(-10, false).reach(-1, bound)), [-1, -1, -11]);
        assert_eq!([sequence(10, false), sequence(10, true)].map(|s| s.after(95)), [105, -99]);
    }
}
