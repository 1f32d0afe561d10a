use datapalate_stats::{Items, Sample, SeedNoise};

/// Independent items of one category.
pub fn plain(count: usize) -> Items {
    let ids: Vec<String> = (0..count).map(|item| item.to_string()).collect();
    Items::new(&vec!["all"; count], &Vec::from_iter(ids.iter().map(String::as_str))).unwrap()
}

pub fn trained(seeds: Vec<Vec<f64>>) -> Sample {
    Sample { seeds, noise: SeedNoise::Measured }
}

pub fn untrained(values: Vec<f64>) -> Sample {
    Sample { seeds: vec![values], noise: SeedNoise::Absent }
}

/// Item scores with the first `solved` of `count` right.
pub fn solving(solved: usize, count: usize) -> Vec<f64> {
    (0..count).map(|item| if item < solved { 100.0 } else { 0.0 }).collect()
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}
