//! Decides whether a target column of one kind can store a source column of another kind, and which
//! limits each value must then satisfy.

use std::ops::RangeInclusive;

use crate::model::{Kind, Limit};

/// The conditions under which a target column can store the values of a source column.
#[derive(Debug, Default, PartialEq)]
pub struct Fit {
    /// Each value is validated against these limits. There are none unless the target is narrower.
    pub limits: Vec<Limit>,
    /// Whether the target may format a value differently, as a scale of 2 turns 1.5 into 1.50. A key
    /// column must keep its text form.
    pub reformatted: bool,
}

impl Fit {
    /// Every value fits.
    fn always() -> Self {
        Self::default()
    }

    /// Only the values within `limit` fit.
    fn limited(limit: Limit) -> Self {
        Self { limits: vec![limit], reformatted: false }
    }

    fn limited_unless(every_value_fits: bool, limit: Limit) -> Self {
        if every_value_fits { Self::always() } else { Self::limited(limit) }
    }

    fn reformatted(self) -> Self {
        self.reformatted_if(true)
    }

    fn reformatted_if(self, reformatted: bool) -> Self {
        Self { reformatted, ..self }
    }
}

/// The most digits that a number can have before and after the decimal point.
#[derive(Clone, Copy)]
struct Digits {
    whole: u32,
    scale: u32,
}

impl Kind {
    /// Returns how values of this kind fit a `target` column, or `None` if that column would change
    /// their meaning.
    pub fn fit(self, target: Kind) -> Option<Fit> {
        use Kind::*;
        let fit = match (self, target) {
            (_, Text { max_chars: None }) | (Bytes { .. }, Bytes { max: None }) => Fit::always(),
            (_, Text { max_chars: Some(max) }) => {
                let fits = self.max_chars().is_some_and(|source_max| source_max <= max);
                Fit::limited_unless(fits, Limit::Chars(max))
            }
            (Bytes { max: source_max }, Bytes { max: Some(max) }) => {
                let fits = source_max.is_some_and(|source_max| source_max <= max);
                Fit::limited_unless(fits, Limit::Octets(max))
            }
            (Bits { length: 1 }, Boolean) | (Json, Json) => Fit::always().reformatted(),
            (Integer { .. }, Boolean) => Fit::limited(Limit::Integer(0..=1)).reformatted(),
            (Integer { .. } | Decimal { scale: 0, .. } | Number, Integer { .. }) => {
                self.fit_integer(target.range()?)
            }
            (Integer { .. } | Decimal { .. } | Number, Decimal { precision, scale }) => {
                self.fit_decimal(Digits { whole: precision.checked_sub(scale)?, scale })
            }
            (Integer { .. } | Decimal { .. }, Number) => Fit::always(),
            (Float { bits: 32 }, Float { bits: 64 }) => Fit::always().reformatted(),
            (Time { digits: source_digits }, Time { digits } | Duration { digits })
            | (Duration { digits: source_digits }, Duration { digits }) => {
                Fit::limited_unless(source_digits <= digits, Limit::Fraction(digits))
            }
            (Duration { .. }, Time { digits }) => {
                Fit { limits: vec![Limit::TimeOfDay, Limit::Fraction(digits)], reformatted: false }
            }
            (
                Timestamp { digits: source_digits, zoned: source_zoned },
                Timestamp { digits, zoned },
            ) => Fit::limited_unless(source_digits <= digits, Limit::Fraction(digits))
                .reformatted_if(source_zoned != zoned),
            (Text { .. }, Uuid) => Fit::limited(Limit::Uuid),
            (Text { .. }, Json) => Fit::limited(Limit::Json).reformatted(),
            _ => return (self == target).then(Fit::always),
        };
        Some(fit)
    }

    fn fit_integer(self, target: RangeInclusive<i128>) -> Fit {
        let fits = self
            .range()
            .is_some_and(|source| target.contains(source.start()) && target.contains(source.end()));
        Fit::limited_unless(fits, Limit::Integer(target))
    }

    fn fit_decimal(self, target: Digits) -> Fit {
        let limit = Limit::Digits { whole: target.whole, scale: target.scale };
        let Some(source) = self.digits() else { return Fit::limited(limit).reformatted() };
        let fits = source.whole <= target.whole && source.scale <= target.scale;
        Fit::limited_unless(fits, limit).reformatted_if(source.scale != target.scale)
    }

    /// Returns the range of values, if this kind stores only whole numbers that fit an `i128`.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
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

    /// Returns `None` if this kind is not a number of bounded size.
    fn digits(self) -> Option<Digits> {
        match self {
            Self::Decimal { precision, scale } => Some(Digits { whole: precision - scale, scale }),
            _ => Some(Digits { whole: self.range()?.end().ilog10() + 1, scale: 0 }),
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
