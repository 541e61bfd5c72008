//! Which kinds of column take which, and what each value then has to satisfy.

use std::ops::RangeInclusive;

use super::{Kind, Limit};

#[derive(Debug, Default, PartialEq)]
pub struct Fit {
    /// If there are any, the column is narrower than its source.
    pub limits: Vec<Limit>,
    /// Whether a value may print otherwise, as 1.5 does with a scale of 2. A key's must not.
    pub respelt: bool,
}

impl Fit {
    fn unless(holds: bool, limit: Limit) -> Self {
        Self { limits: Vec::from_iter((!holds).then_some(limit)), respelt: false }
    }

    fn respelt(self, respelt: bool) -> Self {
        Self { respelt, ..self }
    }
}

impl Kind {
    /// `None` if a column of kind `to` would change what the values mean.
    pub fn fit(self, to: Kind) -> Option<Fit> {
        use Kind::*;
        let within = |from: Option<u32>, to| from.is_some_and(|from| from <= to);
        Some(match (self, to) {
            (_, Text { max_chars: None }) | (Bytes { .. }, Bytes { max: None }) => Fit::default(),
            (_, Text { max_chars: Some(max) }) => {
                Fit::unless(within(self.max_chars(), max), Limit::Chars(max))
            }
            (Bytes { max: from }, Bytes { max: Some(max) }) => {
                Fit::unless(within(from, max), Limit::Octets(max))
            }
            (Bits { length: 1 }, Boolean) | (Json, Json) => Fit::default().respelt(true),
            (Integer { .. }, Boolean) => Fit::unless(false, Limit::Integer(0..=1)).respelt(true),
            (Integer { .. } | Decimal { scale: 0, .. } | Number, Integer { .. }) => {
                let to = to.range()?;
                let inside = |from: RangeInclusive<i128>| {
                    to.contains(from.start()) && to.contains(from.end())
                };
                Fit::unless(self.range().is_some_and(inside), Limit::Integer(to))
            }
            (Integer { .. } | Decimal { .. } | Number, Decimal { precision, scale }) => {
                let (from, whole) = (self.digits(), precision.checked_sub(scale)?);
                let holds = from.is_some_and(|from| from.0 <= whole && from.1 <= scale);
                Fit::unless(holds, Limit::Digits { whole, scale })
                    .respelt(from.is_none_or(|from| from.1 != scale))
            }
            (Integer { .. } | Decimal { .. }, Number) => Fit::default(),
            (Float { bits: 32 }, Float { bits: 64 }) => Fit::default().respelt(true),
            (Time { digits: from }, Time { digits } | Duration { digits })
            | (Duration { digits: from }, Duration { digits }) => {
                Fit::unless(from <= digits, Limit::Fraction(digits))
            }
            (Duration { .. }, Time { digits }) => {
                Fit { limits: vec![Limit::TimeOfDay, Limit::Fraction(digits)], respelt: false }
            }
            (Timestamp { digits: from, zoned: was }, Timestamp { digits, zoned }) => {
                Fit::unless(from <= digits, Limit::Fraction(digits)).respelt(was != zoned)
            }
            (Text { .. }, Uuid) => Fit::unless(false, Limit::Uuid),
            (Text { .. }, Json) => Fit::unless(false, Limit::Json).respelt(true),
            _ if self == to => Fit::default(),
            _ => return None,
        })
    }

    pub(super) fn range(self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::Integer { bits, signed: true } => {
                Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1)
            }
            Self::Integer { bits, signed: false } => Some(0..=(1 << bits) - 1),
            Self::Decimal { precision, scale: 0 } => {
                10i128.checked_pow(precision).map(|bound| 1 - bound..=bound - 1)
            }
            _ => None,
        }
    }

    /// How many a value can have, before and after the point.
    fn digits(self) -> Option<(u32, u32)> {
        match self {
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => Some((self.range()?.end().ilog10() + 1, 0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_has_limits_only_where_it_is_narrower() {
        let integer = |bits, signed| Kind::Integer { bits, signed };
        let decimal = |precision, scale| Kind::Decimal { precision, scale };
        let limits = |from: Kind, to| from.fit(to).map(|fit| fit.limits);
        assert_eq!(limits(integer(32, false), integer(64, true)), Some(vec![]));
        assert_eq!(limits(integer(64, false), decimal(20, 0)), Some(vec![]));
        assert_eq!(limits(decimal(4, 0), integer(16, true)), Some(vec![]));
        assert_eq!(
            limits(integer(8, true), integer(8, false)),
            Some(vec![Limit::Integer(0..=255)])
        );
        assert_eq!(
            limits(decimal(6, 3), decimal(9, 2)),
            Some(vec![Limit::Digits { whole: 7, scale: 2 }])
        );
        assert_eq!(limits(Kind::Float { bits: 64 }, Kind::Float { bits: 32 }), None);
        assert_eq!(limits(Kind::Timestamp { digits: 0, zoned: false }, Kind::Date), None);
    }
}
