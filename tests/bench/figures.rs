//! Taking times, and printing each figure beside its target.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(180);

pub fn note(what: &str, figure: f64, unit: &str) {
    println!("  {what:<62} {figure:>9.2} {unit}");
}

pub fn at_most(what: &str, figure: f64, unit: &str, target: f64) {
    let verdict = if figure <= target { "met" } else { "MISSED" };
    println!("  {what:<62} {figure:>9.2} {unit:<4} target: at most {target:.2}, {verdict}");
}

pub fn at_least(what: &str, figure: f64, unit: &str, target: f64) {
    let verdict = if figure >= target { "met" } else { "MISSED" };
    println!("  {what:<62} {figure:>9.2} {unit:<4} target: at least {target:.2}, {verdict}");
}

/// Prints the median of the seconds, with their range, and gives it.
pub fn median_of(what: &str, seconds: &[f64]) -> f64 {
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(seconds, share));
    println!("  {what:<62} {median:>9.3} s    ({least:.3} to {most:.3}, {} rounds)", seconds.len());
    median
}

pub fn quantile(figures: &[f64], share: f64) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

/// In seconds, once whatever came before has had time to tidy up.
pub async fn time(work: impl Future) -> f64 {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64()
}

/// Like the harness's `until`, but looks often enough to be timed.
pub async fn as_soon_as(what: &str, is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(4)).await;
    }
}
