//! Decimal numbers in exact arithmetic, so that `0.85` of a count never rounds the wrong way.

/// A fraction that is not negative, with both parts below 2^63.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ratio {
    numerator: i128,
    denominator: i128,
}

impl Ratio {
    pub const fn new(numerator: i64, denominator: i64) -> Self {
        Self { numerator: numerator as i128, denominator: denominator as i128 }
    }

    fn reduced(numerator: i128, denominator: i128) -> Option<Self> {
        let divisor = num_integer::gcd(numerator, denominator);
        Some(Self::new((numerator / divisor).try_into().ok()?, (denominator / divisor).try_into().ok()?))
    }

    /// Reads `12`, `0.85` or `1e-6`.
    pub fn parse(text: &str) -> Option<Self> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let digits = format!("{whole}{fraction}");
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let exponent = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        let (digits, power) = (digits.parse::<i128>().ok()?, 10i128.checked_pow(exponent.unsigned_abs())?);
        if exponent < 0 { Self::reduced(digits, power) } else { Self::reduced(digits.checked_mul(power)?, 1) }
    }

    /// Reads `15%`.
    pub fn parse_percent(text: &str) -> Option<Self> {
        Self::parse(text.strip_suffix('%')?)?.times(Self::new(1, 100))
    }

    /// Reads a share from 0 to 1, written `0.15` or `15%`.
    pub fn parse_share(text: &str) -> Option<Self> {
        Self::parse_percent(text).or_else(|| Self::parse(text)).filter(|share| !share.exceeds(Self::new(1, 1)))
    }

    pub fn times(self, other: Self) -> Option<Self> {
        Self::reduced(self.numerator * other.numerator, self.denominator * other.denominator)
    }

    pub fn exceeds(self, other: Self) -> bool {
        self.numerator * other.denominator > other.numerator * self.denominator
    }

    pub fn is_zero(self) -> bool {
        self.numerator == 0
    }

    /// One over a ratio that is not zero.
    pub fn inverse(self) -> Self {
        Self { numerator: self.denominator, denominator: self.numerator }
    }

    /// This share of `amount`, rounded down.
    pub fn floor_of(self, amount: impl Into<i128>) -> i128 {
        amount.into().saturating_mul(self.numerator).div_euclid(self.denominator)
    }

    /// This share of `amount`, rounded up.
    pub fn ceil_of(self, amount: impl Into<i128>) -> i128 {
        self.floor_of(-amount.into()).saturating_neg()
    }

    pub fn to_f64(self) -> f64 {
        self.numerator as f64 / self.denominator as f64
    }
}

#[cfg(test)]
mod tests {
    use super::Ratio;

    #[test]
    fn shares_are_exact_where_floats_are_not() {
        assert_eq!((0.29f64 * 100.0).floor(), 28.0);
        assert_eq!(Ratio::parse("0.29").unwrap().floor_of(100), 29);
        assert_eq!(Ratio::parse_share("29%").unwrap().ceil_of(101), 30);
        assert_eq!(Ratio::parse("2.5e3").unwrap().floor_of(-1), -2500);
    }

    #[test]
    fn malformed_and_huge_numbers_are_refused() {
        for text in ["", ".", "-1", "+1", "1e", "1e99", "1e-99", "1.2.3", "nan", "9223372036854775808", "1e-2147483648"]
        {
            assert!(Ratio::parse(text).is_none(), "{text}");
        }
        assert!(Ratio::parse_share("101%").is_none());
    }
}
