//! An axis: its range, its round ticks, and where a value lies on it.

const TICKS: f64 = 5.0;

#[derive(Clone)]
pub struct Axis {
    pub title: &'static str,
    low: f64,
    high: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// The round range that holds all the values.
    pub fn around(title: &'static str, values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let ends = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (least, most) = ends.unwrap_or_default();
        let most = if most - least < 1e-6 * most.abs().max(1.0) {
            least + least.abs().max(1.0)
        } else {
            most
        };
        let step = round_step((most - least) / TICKS);
        let (first, last) = ((least / step).floor() as i64, (most / step).ceil() as i64);
        let digits = (-step.log10().floor()).max(0.0) as usize;
        let tick = |count| (count as f64 * step, format!("{:.digits$}", count as f64 * step));
        Self {
            title,
            low: first as f64 * step,
            high: last as f64 * step,
            ticks: (first..=last).map(tick).collect(),
        }
    }

    /// From 1 to `count`, with half a place to spare at each end.
    pub fn counting(title: &'static str, count: usize) -> Self {
        let step = (round_step(count.max(1) as f64 / (TICKS + 2.0)) as usize).max(1);
        let ticks = (step..=count).step_by(step).map(|tick| (tick as f64, tick.to_string()));
        Self { title, low: 0.5, high: count.max(1) as f64 + 0.5, ticks: ticks.collect() }
    }

    /// From 0 to 100.
    pub fn share(&self, value: f64) -> f64 {
        100.0 * (value - self.low) / (self.high - self.low)
    }

    pub fn across(&self, value: f64) -> String {
        format!("{:.1}%", self.share(value))
    }

    pub fn up(&self, value: f64) -> String {
        format!("{:.1}%", 100.0 - self.share(value))
    }
}

/// The next one, two or five times a power of ten.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0) * power
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_holds_its_values_between_a_few_distinct_ticks() {
        let cases: [&[f64]; 6] =
            [&[], &[0.0], &[0.0, 100.0], &[-0.031, 0.004], &[1e30, 1e30], &[38.8, f64::NAN, 39.1]];
        for values in cases {
            let axis = Axis::around("", values.iter().copied());
            let mut finite = values.iter().filter(|value| value.is_finite());
            assert!(
                finite.all(|value| (-1e-9..100.0 + 1e-9).contains(&axis.share(*value))),
                "{values:?}"
            );
            assert!((2..=8).contains(&axis.ticks.len()), "{values:?}");
            assert!(axis.ticks.windows(2).all(|pair| pair[0].1 != pair[1].1), "{values:?}");
        }
    }
}
