//! Waiting on a condition.

use std::time::{Duration, Instant};

/// Only a failing test waits this long. It allows for the azurerm provider on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(100);

/// Looks again and again until there is something to give.
pub async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        // Ever less often, so that looking does not slow down what is looked for.
        tokio::time::sleep(PAUSE + started.elapsed().min(Duration::from_secs(5)) / 10).await;
    }
}
