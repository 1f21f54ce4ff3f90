//! Pages and the API, with few and with many stored runs.

use std::time::Instant;

use crate::Options;
use crate::figures::{at_most, quantile};
use crate::harness::*;

const FEW: usize = 1_000;
const REQUESTS: usize = 31;
const PAGES: [&str; 7] =
    ["/", "/runs", "/runs?state=failed", "/runs/ID", "/audit", "/audit?action=reject", "/audit?run=1"];
const API: [&str; 9] = [
    "runs",
    "runs/ID",
    "runs?before=500",
    "runs?commit=SHA",
    "runs?kind=drift",
    "runs?environment=staging",
    "runs?state=awaiting_approval",
    "runs?stack=s3&environment=production",
    "runs?stack=s3&state=rejected",
];

struct Site {
    world: World,
    browser: Client,
    newest: Run,
}

pub async fn run(options: &Options) {
    let sites = [Site::with(FEW).await, Site::with(options.runs).await];
    println!("  each with {FEW} runs, then with {}", options.runs);
    for path in PAGES.map(String::from).into_iter().chain(API.map(|path| format!("/api/v1/{path}"))) {
        let mut milliseconds = [Vec::new(), Vec::new()];
        for _ in 0..REQUESTS {
            for (site, taken) in sites.iter().zip(&mut milliseconds) {
                taken.push(site.time(&path).await);
            }
        }
        let [few, many] = milliseconds.map(|taken| quantile(&taken, 0.5));
        at_most(&format!("{path}: {few:.1}, {many:.1} ms"), many / few, "x", 2.0);
    }
}

impl Site {
    /// One real run is copied, with its revision, stages and audit rows.
    async fn with(runs: usize) -> Self {
        let mut world = World::start().await;
        world.deploy(plans(&resource("first"))).await;
        world.daemon.kill();
        let sql =
            sqlx::AssertSqlSafe(include_str!("history.sql").replace("COPIES", &runs.saturating_sub(2).to_string()));
        sqlx::raw_sql(sql).execute(&world.database().await).await.unwrap();
        world.restart().await;
        let newest = world.propose(plans(&resource("second"))).await;
        Self { browser: world.session("admin").await, world, newest }
    }

    async fn time(&self, path: &str) -> f64 {
        let path = path.replace("ID", &self.newest.id.to_string()).replace("SHA", &self.newest.commit[..10]);
        let client = if path.starts_with("/api") { &self.world.api } else { &self.browser };
        let began = Instant::now();
        assert_eq!(client.get(&path).await.status, 200, "{path}");
        began.elapsed().as_secs_f64() * 1000.0
    }
}
