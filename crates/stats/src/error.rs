/// Why a statistic cannot be computed from its input.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("there are no {0} to compute a statistic from")]
    Empty(&'static str),
    #[error("expected {expected} {what}, found {found}")]
    Length { what: &'static str, expected: usize, found: usize },
    #[error("the number of {what} must be from {least} to {most}, not {found}")]
    Count { what: &'static str, least: usize, most: usize, found: usize },
    #[error("{0:e} is not a usable score: it must be a number between -1e50 and 1e50")]
    Unusable(f64),
    #[error("the score {0} is outside 0 to 100")]
    OutOfBounds(f64),
    #[error("an interval needs items from two clusters or more, and these all share one source")]
    OneCluster,
    #[error(
        "a calibrated seed deviation must be zero or more and come from two seeds or more, \
         not {deviation} from {seeds}"
    )]
    Calibration { deviation: f64, seeds: usize },
}

/// Refuses NaN, the infinities, and values so large that their squared variances would overflow.
pub(crate) fn check_usable(values: &[f64]) -> Result<(), Error> {
    for &value in values {
        if value.is_nan() || value.abs() > 1e50 {
            return Err(Error::Unusable(value));
        }
    }
    Ok(())
}

pub(crate) fn check_length(what: &'static str, expected: usize, found: usize) -> Result<(), Error> {
    if found == expected { Ok(()) } else { Err(Error::Length { what, expected, found }) }
}

pub(crate) fn check_count(
    what: &'static str,
    least: usize,
    most: usize,
    found: usize,
) -> Result<(), Error> {
    if (least..=most).contains(&found) {
        Ok(())
    } else {
        Err(Error::Count { what, least, most, found })
    }
}
