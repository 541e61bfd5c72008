//! The ways in which a source gives new rows their ids.

use super::{Name, Plan};

#[derive(Clone, Debug, PartialEq)]
pub struct Generator {
    /// The replicated column that it fills.
    pub at: usize,
    pub method: Method,
    /// The counter that it draws on, if it has one.
    pub sequence: Option<Sequence>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// The column gets the sequence's next value as it is.
    NextValue,
    /// Any other default, in the source's dialect.
    Expression(String),
}

/// A sequence, an identity or an AUTO_INCREMENT counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequence {
    /// That of its table, for an AUTO_INCREMENT counter.
    pub name: Name,
    /// Whether it is an object of its own, which other columns or the application may draw on too.
    pub is_shared: bool,
    pub increment: i128,
    pub min: i128,
    pub max: i128,
    pub cycles: bool,
}

impl Plan {
    /// Whether a default that is no constant is likely to make ids, and not a time or the like.
    pub fn may_generate_ids(&self, at: usize, default: &str) -> bool {
        let default = default.to_lowercase();
        at < self.key_width || ["nextval", "uuid", "guid"].iter().any(|word| default.contains(word))
    }
}

impl Generator {
    /// The sequence whose values the column gets as they are.
    pub fn plain_sequence(&self) -> Option<&Sequence> {
        self.sequence.as_ref().filter(|_| self.method == Method::NextValue)
    }
}

impl Sequence {
    /// The value that follows `last`. It is out of bounds if the sequence is used up.
    pub fn after(&self, last: i128) -> i128 {
        match last + self.increment {
            next if !self.cycles || (self.min..=self.max).contains(&next) => next,
            _ if self.increment > 0 => self.min,
            _ => self.max,
        }
    }

    /// The first of its values from `next` on that is not before `bound`.
    pub fn reach(&self, next: i128, bound: i128) -> i128 {
        let gap = ((bound - next) * self.increment.signum()).max(0).unsigned_abs();
        next + gap.div_ceil(self.increment.unsigned_abs()) as i128 * self.increment
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_moves_in_its_own_steps_and_never_back() {
        let sequence = |increment, cycles| Sequence {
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
